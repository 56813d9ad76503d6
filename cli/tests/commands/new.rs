//! What `udsink new` writes and refuses. CI also builds and runs the project.

use std::{fs, path::Path, process::Command};

use crate::scratch::{Exits, Scratch};

#[test]
fn the_name_reaches_each_file_in_the_form_that_it_needs() {
    let scratch = Scratch::new();
    scratch
        .udsink("new sinks/my_orders-2/ --sdk-published")
        .exits(0);
    for (file, text) in [
        ("Cargo.toml", "name = \"my_orders-2\""),
        (
            "Cargo.toml",
            concat!("], version = \"", env!("CARGO_PKG_VERSION"), "\" }"),
        ),
        ("src/main.rs", "my_orders_2::sink()"),
        ("monovertex.yaml", "name: \"my-orders-2\"\n"),
        ("monovertex.yaml", "claimName: \"my-orders-2-dead-letters\""),
        ("claim.yaml", "name: \"my-orders-2-dead-letters\""),
        ("Dockerfile", "release/my_orders-2 "),
        ("README.md", "docker build -t my_orders-2:dev ."),
        ("README.md", r#"{"id": {{mark}}, "#),
        (".gitignore", "/target"),
    ] {
        let written = scratch.read(&format!("sinks/my_orders-2/{file}"));
        assert!(written.contains(text), "{file}:\n{written}");
    }
}

#[test]
fn it_fills_an_empty_directory_and_never_overwrites() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("mine")).unwrap();
    scratch
        .udsink("new .")
        .current_dir(scratch.path("mine"))
        .exits(0);
    assert!(scratch.read("mine/Cargo.toml").contains("name = \"mine\""));

    for (taken, file) in [("mine", "mine/src/lib.rs"), ("file", "file")] {
        fs::write(scratch.path(file), "my work").unwrap();
        scratch
            .udsink(&format!("new {taken}"))
            .exits(2)
            .says("is not an empty directory");
        assert_eq!(scratch.read(file), "my work");
    }
}

#[test]
fn a_bad_name_or_sdk_writes_nothing() {
    let scratch = Scratch::new();
    let long = "a".repeat(41);
    for (words, complaint) in [
        ("MySink", "lower-case letters"),
        ("2fast", "a letter first"),
        ("sink-", "between words"),
        ("a\"b", "cannot name a crate"),
        (&long, "up to 40"),
        ("match", "try `match-sink`"),
        ("udsink", "try `udsink-sink`"),
        ("a --sdk-path gone", "--sdk-path gone: No such file"),
        ("a --sdk-path .", "is not a checkout of udsink"),
        ("a --sdk-git git@host:udsink", "ssh://"),
        ("a --sdk-path . --sdk-git file:///a", "cannot be used with"),
    ] {
        scratch
            .udsink(&format!("new {words}"))
            .exits(2)
            .says(complaint);
    }
    assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 0);
}

#[test]
fn the_sdks_path_stays_text() {
    let scratch = Scratch::new();
    let checkout = r#"it's"$HOME{{name}}"#;
    for member in ["sdk", "proto"] {
        let dir = scratch.path(checkout).join(member);
        fs::create_dir_all(&dir).unwrap();
        fs::write(dir.join("Cargo.toml"), "").unwrap();
    }
    fs::create_dir(scratch.path(checkout).join("sdk/core")).unwrap();
    for (name, path) in [("a", checkout), ("b", &format!("{checkout}/sdk/core"))] {
        scratch
            .udsink(&format!("new {name} --sdk-path {path}"))
            .exits(0);
        let read = |file| scratch.read(&format!("{name}/{file}"));
        assert!(read("Cargo.toml").contains(r#"/it's\"$HOME{{name}}/sdk" }"#));
        assert!(read("Dockerfile").contains(r#"/it\\'s\\\"\\$HOME{{name}}"]"#));
        assert!(read("README.md").contains(r#"/it'\''s"$HOME{{name}}' -t"#));
    }

    scratch.udsink("new c --sdk-git file:///a\"b").exits(0);
    assert!(
        scratch
            .read("c/Cargo.toml")
            .contains(r#"git = "file:///a\"b" }"#)
    );
}

#[test]
fn with_no_flag_the_sdk_comes_from_where_the_command_did() {
    let scratch = Scratch::new();
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let sdk = checkout.canonicalize().unwrap().join("sdk");
    scratch.udsink("new built").exits(0);
    assert!(
        scratch
            .read("built/Cargo.toml")
            .contains(&format!("path = {sdk:?} }}"))
    );

    // As `cargo install` leaves it. Another process copies it, so that no thread of ours can hold
    // it open for writing when it is run.
    fs::create_dir(scratch.path("bin")).unwrap();
    let mut copy = Command::new("cp");
    copy.arg(env!("CARGO_BIN_EXE_udsink"))
        .arg(scratch.path("bin"))
        .exits(0);
    let version = env!("CARGO_PKG_VERSION");
    for (name, source, dependency) in [
        (
            "a",
            "git+file:///src/udsink?branch=main#0a1b",
            r#"git = "file:///src/udsink", rev = "0a1b" }"#,
        ),
        (
            "b",
            "registry+file:///index",
            &format!("], version = \"{version}\" }}"),
        ),
        (
            "c",
            "path+file:///src/udsink/cli",
            &format!("path = {sdk:?} }}"),
        ),
    ] {
        let notes = format!(r#"{{"installs": {{"udsink-cli {version} ({source})": {{}}}}}}"#);
        fs::write(scratch.path(".crates2.json"), notes).unwrap();
        let mut new = Command::new(scratch.path("bin/udsink"));
        new.arg("new").arg(scratch.path(name)).exits(0);
        let manifest = scratch.read(&format!("{name}/Cargo.toml"));
        assert!(manifest.contains(dependency), "{manifest}");
    }
}
