//! The variables that a server holds, and what a request does to them.

use varwire::{CallError, Description, Encoder, Message, Outline, Pieces, Scope, Variable};

/// The message that adds, and the variable that it adds to.
const SUM: &str = "sum";
const TOTAL: &str = "x0";

/// Charged for each variable beyond its contents, so that empty ones are capped too.
const OVERHEAD_LEN: u64 = 256;

pub struct Store {
    scope: Scope,
    stored_len: u64,
    max_stored_len: u64,
}

impl Store {
    pub fn new(max_stored_len: u64) -> Self {
        Self { scope: Scope::new(), stored_len: 0, max_stored_len }
    }

    /// The reply to `request`, which `encoder` is sure to accept. An error changes nothing.
    pub fn answer(&mut self, request: Message, encoder: &mut dyn Encoder) -> Message {
        let call_id = request.envelope().call_id;
        self.apply(request, encoder).unwrap_or_else(|error| Message::error_reply(call_id, error))
    }

    fn apply(&mut self, request: Message, encoder: &mut dyn Encoder) -> Result<Message, CallError> {
        let refuse = |reason: &str| Err(CallError::new(CallError::BAD_REQUEST, reason));
        if request.envelope().is_reply {
            return refuse("a reply was sent as a request");
        }
        let stored_len = request.variables().iter().fold(self.stored_len, |len, (name, new)| {
            len + cost(name, new) - self.scope.get(name).map_or(0, |old| cost(name, old))
        });
        if stored_len > self.max_stored_len {
            let max = self.max_stored_len;
            return refuse(&format!(
                "the server would hold {stored_len} bytes, over its cap of {max}"
            ));
        }
        let reply = self.check(&request, encoder).and_then(|()| self.commit(request, stored_len));
        reply.map_err(|error| CallError::from(&error))
    }

    fn check(&self, request: &Message, encoder: &mut dyn Encoder) -> varwire::Result<()> {
        let afterwards = |name: &str| request.get(name).map_or_else(|| self.scope.get(name), Ok);
        if request.envelope().name == SUM {
            let total = afterwards(TOTAL)?;
            for (name, term) in request.variables() {
                total.check_add(term).map_err(|error| error.in_variable(name))?;
            }
        }
        let asked = request.envelope().recv.iter();
        let asked = asked.map(|name| Ok((name.clone(), afterwards(name)?.description().clone())));
        let (envelope, asked) =
            (request.envelope().reply(), asked.collect::<varwire::Result<Vec<_>>>()?);
        encoder.start(Outline::new(&envelope, &asked)?, &mut Pieces::new())
    }

    fn commit(&mut self, request: Message, stored_len: u64) -> varwire::Result<Message> {
        let terms =
            if request.envelope().name == SUM { request.variables().to_vec() } else { Vec::new() };
        let (envelope, variables) = request.into_parts();
        let mut owned = Message::from(envelope);
        for (name, variable) in variables {
            owned.push(name, with_own_ids(variable)?)?;
        }
        let envelope = self.scope.store(owned)?;
        self.stored_len = stored_len;
        for (_, term) in &terms {
            self.scope.get_mut(TOTAL)?.add(term)?;
        }
        self.scope.reply(&envelope)
    }
}

/// Row ids are a slice of their header, which could hide any amount of memory from the cap.
fn with_own_ids(variable: Variable) -> varwire::Result<Variable> {
    let Some(rows) = variable.rows().cloned() else { return Ok(variable) };
    let (description, values) = variable.into_parts();
    Variable::new(description.into_plain(), values)?.with_rows(rows.height(), rows.ids().collect())
}

fn cost(name: &str, variable: &Description) -> u64 {
    let offsets: usize = variable.lod().levels().iter().map(Vec::capacity).sum();
    let ids = variable.rows().map_or(0, |rows| rows.ids().len());
    let mesh_len = variable.dist().map(|dist| dist.sharding().mesh()).map_or(0, |mesh| {
        16 * mesh.process_ids().len()
            + mesh.axis_names().iter().map(|axis| 64 + axis.len()).sum::<usize>()
    });
    OVERHEAD_LEN + variable.byte_len() + (name.len() + 8 * (offsets + ids) + mesh_len) as u64
}
