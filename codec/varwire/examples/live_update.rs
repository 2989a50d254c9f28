//! Four training processes keep two serving processes up to date, by patches over TCP.
//!
//! The trainers hold the model by rows, and the servers by columns. After each step, every trainer
//! sends every server a patch of the region that they share. A server checks all four patches, and only
//! then changes its weights, in place. One server is killed on the way. It starts again from the first
//! checkpoint, and catches up with one patch.
//!
//! Run without arguments, this program starts itself once for each rank, and steers the ranks with
//! messages on their standard input.

use std::collections::BTreeMap;
use std::io::{Read, Write, stdin, stdout};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use varwire::io::{Reader, Writer};
use varwire::patch::{Sender, check_regions};
use varwire::shard::{ModelPlan, Move, assemble, shard};
use varwire::{Mesh, Message, Placement, Result, Scope, Sharding, Variable, bf16, frame};

const TRAINERS: [u64; 4] = [0, 1, 2, 3];
const SERVERS: [u64; 2] = [10, 11];

fn main() -> Result<()> {
    let Some(rank) = std::env::args().nth(1) else {
        return run_all_ranks();
    };
    let rank = rank.parse().expect("the argument is a rank");
    let mut parent = Link::new(stdin(), stdout());
    let shards = if SERVERS.contains(&rank) {
        run_server(rank, &mut parent)?
    } else {
        run_trainer(rank, &mut parent)?
    };

    let mut last_words = Message::new("shards");
    for (name, shard) in shards.iter() {
        last_words.push(name, shard.clone())?;
    }
    parent.send(&last_words)
}

/// Trains and publishes a step, or connects to a server, whenever it is told to.
fn run_trainer(rank: u64, parent: &mut Link<impl Read, impl Write>) -> Result<Scope> {
    let plan = plan(rank)?;
    let mut shards = load_checkpoint(rank)?;
    let mut servers = BTreeMap::new();
    let mut step = 0;
    while let Some(order) = parent.reader.read_message()? {
        let metadata = &order.envelope().metadata;
        if let Some(address) = metadata.get("address") {
            // A server starts from the checkpoint, so that is the base of its first patch.
            let server: u64 = metadata["rank"].parse().expect("it is a rank");
            let sender = Sender::with_base(plan.cut(&load_checkpoint(rank)?, server)?.into());
            servers.insert(server, (connect(TcpStream::connect(address)?)?, sender));
        } else {
            step += 1;
            train(&mut shards, step)?;
            servers.retain(|&server, (link, sender)| {
                let outcome = plan
                    .cut(&shards, server)
                    .and_then(|regions| publish(rank, regions, link, sender));
                outcome
                    .inspect_err(|error| eprintln!("trainer {rank} lost server {server}: {error}"))
                    .is_ok()
            });
        }
        parent.send(&Message::new("done"))?;
    }
    Ok(shards)
}

/// Sends one server what has changed in its regions.
fn publish(rank: u64, regions: Message, link: &mut TcpLink, sender: &mut Sender) -> Result<()> {
    let mut update = sender.update(&regions.into())?;
    update.envelope_mut().name = rank.to_string().into();
    link.send(&update)?;

    // The base moves forward only once the server has said that it has the update.
    link.receive()?;
    sender.confirm(&update)
}

/// Takes updates until the trainers hang up.
fn run_server(rank: u64, parent: &mut Link<impl Read, impl Write>) -> Result<Scope> {
    let plan = plan(rank)?;
    // A real server lends the memory of its model: see `Variable::lent`.
    let mut shards = load_checkpoint(rank)?;
    let mut live = shards.lend()?;

    let listener = TcpListener::bind("127.0.0.1:0")?;
    parent.send(&Message::new(listener.local_addr()?.to_string()))?;
    let mut links = Vec::new();
    for _ in plan.sources() {
        links.push(connect(listener.accept()?.0)?);
    }

    loop {
        let read_before_len: u64 = links.iter().map(|link| link.reader.read_len()).sum();
        let mut updates = BTreeMap::new();
        for link in &mut links {
            let Some(update) = link.reader.read_message()? else {
                return Ok(shards);
            };
            let trainer = update.envelope().name.parse().expect("the name is a rank");
            updates.insert(trainer, update);
        }

        // The model could go on serving during the check. It has to pause only for the commit.
        let checked = check_regions(&plan, &live, &updates)?;
        checked.commit(&mut live);

        let read_len: u64 = links.iter().map(|link| link.reader.read_len()).sum();
        let held_len: u64 = live.iter().map(|(_, shard)| shard.byte_len()).sum();
        eprintln!(
            "server {rank} updated {held_len} bytes with {}",
            read_len - read_before_len
        );
        for link in &mut links {
            link.send(&Message::new("applied"))?;
        }
    }
}

/// Every rank works out its own part, from the same list of tensors.
fn plan(rank: u64) -> Result<ModelPlan> {
    let mut moves = Vec::new();
    for (name, tensor) in checkpoint()?.iter() {
        let description = tensor.description().clone();
        moves.push(Move::new(
            name,
            description,
            sharding_of(TRAINERS[0])?,
            sharding_of(SERVERS[0])?,
        ));
    }
    ModelPlan::new(&moves, rank)
}

fn sharding_of(rank: u64) -> Result<Sharding> {
    let (ranks, dim) = if SERVERS.contains(&rank) {
        (&SERVERS[..], 1)
    } else {
        (&TRAINERS[..], 0)
    };
    let mesh = Mesh::new(&[ranks.len() as u64], ranks.into(), ["model"])?;
    Sharding::new(mesh, &[Placement::shard(dim)])
}

/// The model that every rank starts from.
fn checkpoint() -> Result<Scope> {
    let mut model = Scope::new();
    for (name, shape) in [("embedding", [2001, 256]), ("head", [256, 1000])] {
        let values = (0..shape[0] * shape[1]).map(|index| bf16::from_f32((index as f32).sin()));
        model.insert(name, Variable::dense(&shape, values.collect())?);
    }
    Ok(model)
}

fn load_checkpoint(rank: u64) -> Result<Scope> {
    let mut shards = Scope::new();
    for (name, tensor) in checkpoint()?.iter() {
        shards.insert(name, shard(tensor, &sharding_of(rank)?, rank)?);
    }
    Ok(shards)
}

/// Stands for a step of training, which nudges a few weights.
fn train(shards: &mut Scope, step: usize) -> Result<()> {
    for (_, shard) in shards.iter_mut() {
        for weight in shard
            .values_mut::<bf16>()?
            .iter_mut()
            .skip(step)
            .step_by(311)
        {
            *weight = bf16::from_f32(weight.to_f32() * 0.995);
        }
    }
    Ok(())
}

/// Both directions of a connection.
struct Link<R, W> {
    reader: Reader<R, frame::Decoder>,
    writer: Writer<W, frame::Encoder>,
}

type TcpLink = Link<TcpStream, TcpStream>;

fn connect(socket: TcpStream) -> Result<TcpLink> {
    socket.set_nodelay(true)?;
    Ok(Link::new(socket.try_clone()?, socket))
}

impl<R: Read, W: Write> Link<R, W> {
    fn new(source: R, sink: W) -> Self {
        Self {
            reader: Reader::new(source, frame::Decoder::new()),
            writer: Writer::new(
                sink,
                frame::Encoder::with_compression(frame::Compression::Auto),
            ),
        }
    }

    fn send(&mut self, message: &Message) -> Result<()> {
        self.writer.write_message(message)
    }

    fn receive(&mut self) -> Result<Message> {
        let hung_up = std::io::Error::from(std::io::ErrorKind::UnexpectedEof);
        Ok(self.reader.read_message()?.ok_or(hung_up)?)
    }
}

// The rest stands for a cluster's scheduler.

struct Process {
    child: Child,
    link: Link<ChildStdout, ChildStdin>,
}

fn run_all_ranks() -> Result<()> {
    let mut trainers = Vec::new();
    for rank in TRAINERS {
        trainers.push(start(rank)?);
    }
    let steady = start_server(SERVERS[0], &mut trainers)?;
    let mut unlucky = start_server(SERVERS[1], &mut trainers)?;
    run_steps(2, &mut trainers)?;

    unlucky.child.kill()?;
    unlucky.child.wait()?;
    run_steps(2, &mut trainers)?;

    let restarted = start_server(SERVERS[1], &mut trainers)?;
    run_steps(2, &mut trainers)?;

    let trained = finish(trainers)?;
    let served = finish(vec![steady, restarted])?;
    assert!(served == trained && trained != checkpoint()?);
    eprintln!("both servers hold the trainers' weights, bit for bit");
    Ok(())
}

fn start(rank: u64) -> Result<Process> {
    let mut command = Command::new(std::env::current_exe()?);
    command
        .arg(rank.to_string())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut child = command.spawn()?;
    let source = child.stdout.take().expect("it is piped");
    let sink = child.stdin.take().expect("it is piped");
    let link = Link::new(source, sink);
    Ok(Process { child, link })
}

fn start_server(rank: u64, trainers: &mut [Process]) -> Result<Process> {
    let mut server = start(rank)?;
    let address = server.link.receive()?.envelope().name.to_string();
    let mut order = Message::new("connect");
    order.envelope_mut().metadata = [
        ("rank".into(), rank.to_string()),
        ("address".into(), address),
    ]
    .into();
    tell(trainers, &order)?;
    Ok(server)
}

fn run_steps(count: usize, trainers: &mut [Process]) -> Result<()> {
    (0..count).try_for_each(|_| tell(trainers, &Message::new("step")))
}

/// Gives every trainer an order, and waits until all have carried it out.
fn tell(trainers: &mut [Process], order: &Message) -> Result<()> {
    for trainer in &mut *trainers {
        trainer.link.send(order)?;
    }
    for trainer in trainers {
        trainer.link.receive()?;
    }
    Ok(())
}

/// Lets the processes end, and puts the model together from their shards.
fn finish(processes: Vec<Process>) -> Result<Scope> {
    let mut messages = Vec::new();
    for Process {
        mut child,
        mut link,
    } in processes
    {
        drop(link.writer);
        messages.push(link.reader.read_message()?.expect("it sends its shards"));
        assert!(child.wait()?.success());
    }

    let mut model = Scope::new();
    for (name, _) in messages[0].variables() {
        let shards: Vec<Variable> = messages
            .iter()
            .filter_map(|message| message.get(name).cloned())
            .collect();
        model.insert(name, assemble(&shards)?);
    }
    Ok(model)
}
