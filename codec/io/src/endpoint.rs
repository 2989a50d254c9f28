//! Turns `host:port` into socket addresses.

use std::io;
use std::net::{Ipv6Addr, SocketAddr, ToSocketAddrs};

/// The addresses of `host:port`, where the host is a name, an IPv4 address, or an IPv6 address in
/// brackets. There is at least one. IPv4 comes first, since that is what Paddle listens on.
pub fn resolve(endpoint: &str) -> io::Result<Vec<SocketAddr>> {
    if let Ok(address) = endpoint.parse() {
        return Ok(vec![address]);
    }
    let fault =
        |kind, reason: &str| io::Error::new(kind, format!("cannot resolve {endpoint:?}: {reason}"));
    let (host, port) = split(endpoint).map_err(|why| fault(io::ErrorKind::InvalidInput, why))?;
    let found = (host, port).to_socket_addrs();
    let mut addresses: Vec<_> = found
        .map_err(|e| fault(e.kind(), &e.to_string()))?
        .collect();
    if addresses.is_empty() {
        return Err(fault(io::ErrorKind::NotFound, "the name has no address"));
    }
    addresses.sort_by_key(SocketAddr::is_ipv6);
    Ok(addresses)
}

fn split(endpoint: &str) -> Result<(&str, u16), &'static str> {
    const BRACKETS: &str = "write an IPv6 address in brackets before the port, as in [::1]:8000";
    if endpoint.contains("://") {
        return Err("write HOST:PORT, without a scheme");
    }
    if endpoint.parse::<Ipv6Addr>().is_ok() {
        return Err(BRACKETS);
    }
    let parts = endpoint
        .rsplit_once(':')
        .filter(|_| !endpoint.ends_with(']'));
    let (host, port) = parts.ok_or("the port is missing; write HOST:PORT")?;
    let port = port
        .parse()
        .map_err(|_| "the port is not a number from 0 to 65535")?;
    match host
        .strip_prefix('[')
        .and_then(|host| host.strip_suffix(']'))
    {
        Some(bracketed) if bracketed.contains(':') => Ok((bracketed, port)),
        _ if host.is_empty() => Err("the host is missing; write HOST:PORT"),
        _ if host.contains([':', '[', ']']) => Err(BRACKETS),
        _ => Ok((host, port)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resolves_addresses_and_names() {
        for literal in ["127.0.0.1:80", "[::1]:65535"] {
            assert_eq!(resolve(literal).unwrap(), [literal.parse().unwrap()]);
        }
        assert_eq!(
            resolve("localhost:9").unwrap()[0],
            "127.0.0.1:9".parse().unwrap()
        );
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
            assert!(
                text.contains(reason) && text.contains(&format!("{endpoint:?}")),
                "{text}"
            );
        }
    }
}
