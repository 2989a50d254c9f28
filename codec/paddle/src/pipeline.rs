//! Requests that a stage of a stock Paddle pipeline survives.
//!
//! A pipeline splits a model into *stages*, each in a process of its own, and passes small batches
//! of data, the *microbatches*, from stage to stage.
//!
//! Paddle's own server, `heter_listen_and_serv`, never reports a fault: the process dies. Make each
//! request to it with [`request`], and send that with
//! [`brpc::Encoder::new`](crate::brpc::Encoder::new). Its reply only acknowledges the call. Results
//! come later, as a call to the stage before or after it, and **an error reply to such a call
//! aborts the stage**.
//!
//! ```
//! use varwire_core::{Message, Variable};
//! use varwire_paddle::pipeline;
//!
//! let batch = Message::new("forward").with("x", Variable::dense(&[2], vec![1f32, 2.0])?)?;
//! let request = pipeline::request(batch, 3)?;
//! assert_eq!(*request.get("microbatch_id").unwrap().values::<f32>()?, [3.0]);
//! # Ok::<(), varwire_core::Error>(())
//! ```

use varwire_core::{Error, Message, Result, Variable};

/// The name of the variable that tells a stage which microbatch a message belongs to.
pub const MICROBATCH_ID: &str = "microbatch_id";

/// The id travels as an `f32`, which holds every whole number up to this one.
const MAX_MICROBATCH_ID: u32 = 1 << 24;

/// `message` with the variable `microbatch_id`, in place of any that it had.
///
/// Two things that kill a stage cannot be seen from here. It must have registered the message's
/// name. And the last decimal digit of the id must be below its number of microbatches; the other
/// digits number the minibatch.
///
/// # Errors
/// Fails if the message has no name, if it asks for a variable that it does not carry, or if the id
/// is above 2^24.
pub fn request(message: Message, microbatch_id: u32) -> Result<Message> {
    if message.envelope().name.is_empty() {
        let reason = "a Paddle stage aborts on a message without a name";
        return Err(Error::unrepresentable(reason));
    }
    if microbatch_id > MAX_MICROBATCH_ID {
        return Err(Error::unrepresentable(format_args!(
            "a microbatch id is at most {MAX_MICROBATCH_ID}, since it travels as an f32"
        )));
    }

    let (envelope, variables) = message.into_parts();
    let mut request = Message::from(envelope);
    for (name, variable) in variables {
        if name != MICROBATCH_ID {
            request.push(name, variable)?;
        }
    }
    let id_variable = Variable::dense(&[1], vec![microbatch_id as f32])?;
    request.push(MICROBATCH_ID, id_variable)?;

    for asked_name in &request.envelope().recv {
        if request.get(asked_name).is_none() {
            let reason =
                "a Paddle stage crashes when asked for a variable that the message does not carry";
            return Err(Error::unrepresentable(reason).in_variable(asked_name));
        }
    }
    Ok(request)
}
