//! Finding, changing and removing the variables of a message.

use varwire::Message;
use varwire_tests::ramp;

/// The variable `v3` has three elements, and so on.
fn numbered(count: u64) -> Message {
    let mut message = Message::new("m");
    for number in 0..count {
        message.push(format!("v{number}"), ramp(&[number])).unwrap();
    }
    message
}

/// A short message is searched name by name, and a long one through an index.
const COUNTS: [u64; 2] = [4, 40];

#[test]
fn a_variable_is_changed_in_place() {
    for count in COUNTS {
        let mut message = numbered(count);
        *message.get_mut("v2").unwrap() = ramp(&[7, 7]);

        assert_eq!(message.variables()[2], ("v2".into(), ramp(&[7, 7])));
        assert!(message.get_mut("absent").is_none());
    }
}

#[test]
fn the_others_keep_their_names_and_order_after_a_removal() {
    for count in COUNTS {
        let mut message = numbered(count);
        assert_eq!(message.remove("v1"), Some(ramp(&[1])));
        assert_eq!(message.remove("v1"), None);

        assert_eq!(message.variables()[1].0, "v2");
        for number in 2..count {
            assert_eq!(message.get(&format!("v{number}")), Some(&ramp(&[number])));
        }
        message.push("v1", ramp(&[9])).unwrap();
        assert_eq!(message.get("v1"), Some(&ramp(&[9])));
    }
}
