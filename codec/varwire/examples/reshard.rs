//! Four training processes hold a model by rows, and two serving processes want it by columns.
//!
//! Each process is a *rank*, and the part of a tensor that it holds is its *shard*. Every rank works
//! out by itself what it must send or receive, and none ever holds a whole tensor.
//!
//! Run without arguments, this program starts itself once for each of the six ranks.

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use varwire::io::{Reader, Writer};
use varwire::shard::{Plan, Receiver};
use varwire::{DType, Description, Mesh, Message, Placement, Result, Sharding, Variable, frame};

const TRAINERS: [u64; 4] = [0, 1, 2, 3];
const SERVERS: [u64; 2] = [10, 11];

const MODEL: [Matrix; 2] = [
    Matrix {
        name: "embedding",
        row_count: 1001,
        column_count: 64,
    },
    Matrix {
        name: "head",
        row_count: 64,
        column_count: 10,
    },
];

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let Some((rank, server_addresses)) = arguments.split_first() else {
        return run_all_ranks();
    };
    let rank = rank.parse().expect("the first argument is a rank");
    if SERVERS.contains(&rank) {
        run_server(rank)
    } else {
        run_trainer(rank, server_addresses)
    }
}

/// Sends each server one message, with the regions of this rank's shards that the server needs.
fn run_trainer(rank: u64, server_addresses: &[String]) -> Result<()> {
    for (server, address) in SERVERS.into_iter().zip(server_addresses) {
        // A region does not say who sent it, so the name of the message does.
        let mut message = Message::new(rank.to_string());
        for matrix in &MODEL {
            let shard = matrix.shard(&by_rows()?, rank)?;
            let region = matrix.plan(rank)?.cut(&shard, server)?;
            message.push(matrix.name, region)?;
        }
        let mut writer = Writer::new(TcpStream::connect(address)?, frame::Encoder::new());
        writer.write_message(&message)?;
    }
    Ok(())
}

/// Prints the address that it listens on, and fills this rank's shards from the trainers' regions.
fn run_server(rank: u64) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("{}", listener.local_addr()?);

    // A server has no old shard to keep anything of, and no buffer to fill.
    let mut receivers = Vec::new();
    for matrix in &MODEL {
        receivers.push(matrix.plan(rank)?.receiver(None, None)?);
    }

    while !receivers.iter().all(is_complete) {
        let (socket, _address) = listener.accept()?;
        let mut reader = Reader::new(socket, frame::Decoder::new());
        let message = reader.read_message()?.expect("the trainer hung up");
        let trainer = message.envelope().name.parse().expect("the name is a rank");
        for (receiver, matrix) in receivers.iter_mut().zip(&MODEL) {
            let region = message.get(matrix.name).expect("each matrix has a region");
            receiver.accept(trainer, region)?;
        }
    }

    for (receiver, matrix) in receivers.into_iter().zip(&MODEL) {
        let shard = receiver.finish()?;
        assert_eq!(shard, matrix.shard(&by_columns()?, rank)?);
        eprintln!("rank {rank} holds {:?} of {}", shard.shape(), matrix.name);
    }
    Ok(())
}

fn is_complete(receiver: &Receiver) -> bool {
    receiver.missing().next().is_none()
}

/// How the trainers hold a matrix: they stand in one line, which cuts dim 0.
fn by_rows() -> Result<Sharding> {
    Sharding::new(line_of(&TRAINERS)?, &[Placement::shard(0)])
}

/// How the servers want it: their line cuts dim 1.
fn by_columns() -> Result<Sharding> {
    Sharding::new(line_of(&SERVERS)?, &[Placement::shard(1)])
}

/// A mesh with a single axis, which is named "model".
fn line_of(ranks: &[u64]) -> Result<Mesh> {
    Mesh::new(&[ranks.len() as u64], ranks.into(), ["model"])
}

/// One tensor of the model. Its elements count 0, 1, 2 and so on, so any rank can make up its own
/// shard, and a server can check what it has received.
struct Matrix {
    name: &'static str,
    row_count: u64,
    column_count: u64,
}

impl Matrix {
    fn description(&self) -> Result<Description> {
        Description::new(DType::F32, &[self.row_count, self.column_count])
    }

    /// What `rank` sends or receives to take this matrix from the trainers to the servers.
    fn plan(&self, rank: u64) -> Result<Plan> {
        Plan::new(&self.description()?, &by_rows()?, &by_columns()?, rank)
    }

    /// Makes up the shard that `rank` holds under `sharding`.
    fn shard(&self, sharding: &Sharding, rank: u64) -> Result<Variable> {
        let description = self.description()?.piece(sharding, rank)?;

        // For each dim, a shard's description has the ranges of the indices that it holds.
        let dist = description.dist().expect("a shard is a dist tensor");
        let indices: Vec<Vec<u64>> = dist
            .ranges()
            .map(|ranges| ranges.flatten().collect())
            .collect();
        let rows = &indices[0];
        let columns = &indices[1];

        let mut values = Vec::new();
        for row in rows {
            for column in columns {
                values.push((row * self.column_count + column) as f32);
            }
        }
        Variable::new(description, values.into())
    }
}

/// Starts a process for each rank, and waits for them all.
fn run_all_ranks() -> Result<()> {
    let mut servers = Vec::new();
    let mut server_addresses = Vec::new();
    for rank in SERVERS {
        let mut server = start_rank(rank, &[])?;
        server_addresses.push(first_line_of(&mut server)?);
        servers.push(server);
    }

    let mut trainers = Vec::new();
    for rank in TRAINERS {
        trainers.push(start_rank(rank, &server_addresses)?);
    }

    // The trainers come first. If one of them has failed, the servers would wait for ever.
    for mut process in trainers.into_iter().chain(servers) {
        assert!(process.wait()?.success());
    }
    Ok(())
}

fn start_rank(rank: u64, server_addresses: &[String]) -> Result<Child> {
    let process = Command::new(std::env::current_exe()?)
        .arg(rank.to_string())
        .args(server_addresses)
        .stdout(Stdio::piped())
        .spawn()?;
    Ok(process)
}

fn first_line_of(process: &mut Child) -> Result<String> {
    let output = process.stdout.take().expect("the output is piped");
    let mut lines = BufReader::new(output).lines();
    Ok(lines.next().expect("a server prints its address")?)
}
