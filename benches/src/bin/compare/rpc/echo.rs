//! The rows that time an echo call, in which a client sends variables and asks for them back.
//!
//! `rpc.large` and `rpc.sparse` compare varwire's call with Paddle's. `rpc.large_bare` and
//! `rpc.sparse_bare` compare the same call with its bytes echoed over bare sockets, which shows
//! how much of the time is varwire's and how much is the kernel's.

use std::net::TcpListener;

use anyhow::Result;
use varwire_benches::timing::time;
use varwire_benches::workloads::Workload;

use super::server::{ANY_LOCAL_PORT, Server, ServerKind};
use super::{bare, brpc, socket};
use crate::peers::{oracle, run_for_json, seconds};
use crate::race::{ROUND_COUNT, race_settings};
use crate::table::Table;

pub fn run(table: &mut Table) -> Result<()> {
    for workload in [Workload::Large, Workload::Sparse] {
        let row = format!("rpc.{}", workload.name());
        if table.wants(&row) {
            add_against_paddle(table, &row, workload)?;
        }

        let row = format!("{row}_bare");
        if table.wants(&row) {
            add_against_bare_sockets(table, &row, workload)?;
        }
    }
    Ok(())
}

/// varwire calling varwire, against Paddle calling Paddle.
fn add_against_paddle(table: &mut Table, row: &str, workload: Workload) -> Result<()> {
    let our_server = Server::start(ServerKind::Brpc)?;
    let paddle_port = free_port()?.to_string();
    let _paddle_server = Server::spawn(oracle(&["serve", "--port", &paddle_port]))?;
    let request = brpc::echo_request(workload)?;
    let mut our_call = brpc::echo_call(&our_server.address, request, socket::KERNELS_CHOICE)?;

    let name = workload.name();
    let mut ours = f64::INFINITY;
    let mut theirs = f64::INFINITY;
    for _ in 0..ROUND_COUNT {
        let report = run_for_json(oracle(&["bench", "--port", &paddle_port, "--only", name]))?;
        theirs = theirs.min(seconds(&report[name]["call_ns"])?);
        ours = ours.min(time(&mut our_call));
    }
    table.add_times(row, ours, "Paddle", theirs);
    Ok(())
}

/// varwire calling varwire, against the bytes of its request going there and back.
fn add_against_bare_sockets(table: &mut Table, row: &str, workload: Workload) -> Result<()> {
    let bare_server = Server::start(ServerKind::Bare)?;
    let request = brpc::echo_request(workload)?;
    let bare_calls = bare::echo_calls(&bare_server.address, &brpc::encode(&request)?)?;

    // Each of varwire's servers takes one client.
    let mut our_servers = Vec::new();
    let mut our_calls = Vec::new();
    for buffer_len in socket::BUFFER_LENS {
        let server = Server::start(ServerKind::Brpc)?;
        our_calls.push(brpc::echo_call(
            &server.address,
            request.clone(),
            buffer_len,
        )?);
        our_servers.push(server);
    }

    let times = race_settings(our_calls, bare_calls);
    table.add_times(row, times.ours, "bare sockets", times.theirs);
    Ok(())
}

/// A port that was free a moment ago. Paddle's server has to be told which port to use.
fn free_port() -> Result<u16> {
    let listener = TcpListener::bind(ANY_LOCAL_PORT)?;
    Ok(listener.local_addr()?.port())
}
