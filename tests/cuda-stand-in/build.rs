//! Gives the library the driver's SONAME, which is the name by which the dynamic loader knows it.
//! Once the stand-in is loaded, asking for `libcuda.so.1` then finds it and not a real driver.

fn main() {
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libcuda.so.1");
    }
}
