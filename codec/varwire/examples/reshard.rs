//! Four training processes hold a model by rows, and two serving processes want it by columns. Each
//! works out its own part, and none ever holds a whole tensor.

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use varwire::io::{Reader, Writer};
use varwire::shard::Plan;
use varwire::{DType, Description, Mesh, Message, Placement, Result, Sharding, Variable, frame};

const MODEL: [(&str, [u64; 2]); 2] = [("embedding", [1001, 64]), ("head", [64, 10])];
const TRAINERS: [u64; 4] = [0, 1, 2, 3];
const SERVERS: [u64; 2] = [10, 11];

fn by_dim(ranks: &[u64], dim: u32) -> Result<Sharding> {
    Sharding::new(
        Mesh::new(&[ranks.len() as u64], ranks.into(), ["model"])?,
        &[Placement::shard(dim)],
    )
}

fn plan(shape: &[u64], rank: u64) -> Result<Plan> {
    Plan::new(
        &Description::new(DType::F32, shape)?,
        &by_dim(&TRAINERS, 0)?,
        &by_dim(&SERVERS, 1)?,
        rank,
    )
}

/// A rank's piece of a tensor whose elements are 0, 1, 2 and so on.
fn piece(shape: &[u64], sharding: &Sharding, rank: u64) -> Result<Variable> {
    let description = Description::new(DType::F32, shape)?.piece(sharding, rank)?;
    let held: Vec<Vec<u64>> = description
        .dist()
        .expect("a piece")
        .ranges()
        .map(|dim| dim.flatten().collect())
        .collect();
    let values = held[0].iter().flat_map(|row| {
        held[1]
            .iter()
            .map(move |column| (row * shape[1] + column) as f32)
    });
    Variable::new(description, values.collect::<Vec<_>>().into())
}

fn train(rank: u64, addresses: &[String]) -> Result<()> {
    for (server, address) in SERVERS.into_iter().zip(addresses) {
        let mut message = Message::new(rank.to_string());
        for (name, shape) in MODEL {
            message.push(
                name,
                plan(&shape, rank)?.cut(&piece(&shape, &by_dim(&TRAINERS, 0)?, rank)?, server)?,
            )?;
        }
        Writer::new(TcpStream::connect(address)?, frame::Encoder::new()).write_message(&message)?;
    }
    Ok(())
}

fn serve(rank: u64) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("{}", listener.local_addr()?);
    let receivers = MODEL
        .iter()
        .map(|(_, shape)| plan(shape, rank)?.receiver(None, None));
    let mut receivers = receivers.collect::<Result<Vec<_>>>()?;
    while receivers
        .iter()
        .any(|receiver| receiver.missing().next().is_some())
    {
        let message = Reader::new(listener.accept()?.0, frame::Decoder::new())
            .read_message()?
            .expect("a message");
        let source = message.envelope().name.parse().expect("a rank");
        for (receiver, (name, _)) in receivers.iter_mut().zip(MODEL) {
            receiver.accept(source, message.get(name).expect("a region"))?;
        }
    }
    for (receiver, (name, shape)) in receivers.into_iter().zip(MODEL) {
        let received = receiver.finish()?;
        assert_eq!(received, piece(&shape, &by_dim(&SERVERS, 1)?, rank)?);
        eprintln!("rank {rank} holds {:?} of {name}", received.shape());
    }
    Ok(())
}

fn spawn(rank: u64, addresses: &[String]) -> Result<Child> {
    Ok(Command::new(std::env::current_exe()?)
        .arg(rank.to_string())
        .args(addresses)
        .stdout(Stdio::piped())
        .spawn()?)
}

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.first().map(|rank| rank.parse().expect("a rank")) {
        Some(rank) if SERVERS.contains(&rank) => return serve(rank),
        Some(rank) => return train(rank, &args[1..]),
        None => {}
    }
    let (mut children, mut addresses) = (Vec::new(), Vec::new());
    for rank in SERVERS.into_iter().chain(TRAINERS) {
        let mut child = spawn(rank, &addresses)?;
        if SERVERS.contains(&rank) {
            addresses.push(
                BufReader::new(child.stdout.take().expect("a pipe"))
                    .lines()
                    .next()
                    .expect("an address")?,
            );
        }
        children.push(child);
    }
    for mut child in children.into_iter().rev() {
        assert!(child.wait()?.success());
    }
    Ok(())
}
