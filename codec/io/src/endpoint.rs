//! Turns `host:port` into socket addresses.

use std::io;
use std::net::{Ipv6Addr, SocketAddr, ToSocketAddrs};

/// The addresses of `host:port`, where the host is a name, an IPv4 address, or an IPv6 address in
/// brackets.
///
/// There is at least one address. IPv4 comes first, since that is what Paddle listens on.
///
/// # Errors
/// Fails if `endpoint` is not of that form, or if the name has no address. The error's text says
/// which.
pub fn resolve(endpoint: &str) -> io::Result<Vec<SocketAddr>> {
    if let Ok(address) = endpoint.parse() {
        return Ok(vec![address]);
    }

    let failure =
        |kind, reason: &str| io::Error::new(kind, format!("cannot resolve {endpoint:?}: {reason}"));
    let host_and_port =
        split_host_and_port(endpoint).map_err(|why| failure(io::ErrorKind::InvalidInput, why))?;
    let mut addresses: Vec<SocketAddr> = match host_and_port.to_socket_addrs() {
        Ok(addresses) => addresses.collect(),
        Err(error) => return Err(failure(error.kind(), &error.to_string())),
    };
    if addresses.is_empty() {
        return Err(failure(io::ErrorKind::NotFound, "the name has no address"));
    }

    // The sort is stable, so each family keeps the resolver's order.
    addresses.sort_by_key(SocketAddr::is_ipv6);
    Ok(addresses)
}

/// Returns the host without brackets and the port, or else advice on how to write the endpoint.
fn split_host_and_port(endpoint: &str) -> Result<(&str, u16), &'static str> {
    const NO_BRACKETS: &str = "write an IPv6 address in brackets before the port, as in [::1]:8000";
    const NO_PORT: &str = "the port is missing; write HOST:PORT";

    if endpoint.contains("://") {
        return Err("write HOST:PORT, without a scheme");
    }
    if endpoint.parse::<Ipv6Addr>().is_ok() {
        return Err(NO_BRACKETS);
    }
    // In `[::1]` the last colon belongs to the address.
    if endpoint.ends_with(']') {
        return Err(NO_PORT);
    }

    let (host, port) = endpoint.rsplit_once(':').ok_or(NO_PORT)?;
    let Ok(port) = port.parse() else {
        return Err("the port is not a number from 0 to 65535");
    };

    if let Some(after_bracket) = host.strip_prefix('[')
        && let Some(ipv6_address) = after_bracket.strip_suffix(']')
        && ipv6_address.contains(':')
    {
        return Ok((ipv6_address, port));
    }
    if host.is_empty() {
        return Err("the host is missing; write HOST:PORT");
    }
    if host.contains([':', '[', ']']) {
        return Err(NO_BRACKETS);
    }
    Ok((host, port))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resolves_addresses_and_names() {
        for literal in ["127.0.0.1:80", "[::1]:65535"] {
            assert_eq!(resolve(literal).unwrap(), [literal.parse().unwrap()]);
        }

        let addresses = resolve("localhost:9").unwrap();
        assert_eq!(addresses[0], "127.0.0.1:9".parse().unwrap());
    }

    #[test]
    fn says_what_is_wrong_with_an_endpoint() {
        for (endpoint, reason) in [
            ("localhost", "port is missing"),
            ("[::1]", "port is missing"),
            ("localhost:http", "not a number"),
            ("localhost:65536", "not a number"),
            (":80", "host is missing"),
            ("::1", "in brackets"),
            ("::1:80", "in brackets"),
            ("tcp://localhost:80", "without a scheme"),
            ("nul\0:80", "NUL"),
        ] {
            let text = resolve(endpoint).unwrap_err().to_string();
            assert!(text.contains(reason), "{text}");
            assert!(text.contains(&format!("{endpoint:?}")), "{text}");
        }
    }
}
