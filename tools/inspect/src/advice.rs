//! Rewrites the library's advice about its options as advice about the tool's flags.

/// How a message of the library's ends, and how it should end in the tool.
const ENDINGS: &[(&str, &str)] = &[
    ("ReadOptions::program gives one", "--program gives one"),
    (
        "ReadOptions::on_trailing_bytes drops them and keeps the tensors",
        "`convert --lossy` drops them and keeps the tensors",
    ),
    (
        "set WriteOptions::program",
        "pass --program or --no-program",
    ),
    (
        "set WriteOptions::on_loss to drop that",
        "convert with --lossy to drop that",
    ),
    (
        "its extension names no format; set WriteOptions::format",
        "pass --to, or end OUT in .brpc, .vwf, .pdiparams or .safetensors, or in / for a folder",
    ),
];

pub fn for_flags(message: &str) -> String {
    for (in_library, in_tool) in ENDINGS {
        if let Some(start) = message.strip_suffix(in_library) {
            return format!("{start}{in_tool}");
        }
    }

    let message = message.replace("set any_dtype", "pass --any-dtype");
    if let Some((before, after)) = message.rsplit_once("raise Limits::")
        && let Some((limit, rest)) = after.split_once(' ')
    {
        return format!("{before}pass --limit {limit}=N {rest}");
    }
    if message.contains(": invalid LoD: ") {
        return format!("{message}; pass --drop-invalid-lod to keep the values without it");
    }
    message
}
