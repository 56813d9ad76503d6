//! The checked-in code is what the `.proto` files generate.

use std::{env, fs, path::Path};

const STUBS: &str = r#"#[cfg(feature = "stubs")]"#;

#[test]
fn generated_code_has_not_drifted() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let fresh = tempfile::tempdir().unwrap();
    tonic_prost_build::configure()
        .out_dir(fresh.path())
        .emit_rerun_if_changed(false)
        .build_transport(false)
        .client_mod_attribute(".", STUBS)
        .server_mod_attribute(".", STUBS)
        .compile_fds(protox::compile(["sink.proto"], [root.join("proto")]).unwrap())
        .unwrap();

    for name in ["metadata.rs", "nack_options.rs", "sink.v1.rs"] {
        let expected = fs::read_to_string(fresh.path().join(name)).unwrap();
        let checked_in = root.join("src/generated").join(name);
        if env::var_os("UDSINK_REGENERATE").is_some() {
            fs::write(&checked_in, &expected).unwrap();
        }
        assert!(
            fs::read_to_string(&checked_in).unwrap() == expected,
            "{name} is stale: run `UDSINK_REGENERATE=1 cargo test -p udsink-proto --test generated`"
        );
    }
}
