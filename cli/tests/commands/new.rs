//! What `udsink new` writes and refuses. CI also builds and runs the project.

use std::fs;

use crate::stage::{Exits, Stage};

#[test]
fn the_name_reaches_each_file_in_the_form_that_it_needs() {
    let stage = Stage::new();
    stage.udsink("new sinks/my_orders-2/").exits(0);
    for (file, text) in [
        ("Cargo.toml", "name = \"my_orders-2\""),
        (
            "Cargo.toml",
            concat!("udsink = \"", env!("CARGO_PKG_VERSION"), "\""),
        ),
        ("src/main.rs", "my_orders_2::sink()"),
        ("monovertex.yaml", "name: \"my-orders-2\"\n"),
        ("Dockerfile", "release/my_orders-2 "),
        ("README.md", "docker build -t my_orders-2:dev ."),
        (".gitignore", "/target"),
    ] {
        let written = stage.read(&format!("sinks/my_orders-2/{file}"));
        assert!(written.contains(text), "{file}:\n{written}");
    }
}

#[test]
fn it_fills_an_empty_directory_and_never_overwrites() {
    let stage = Stage::new();
    fs::create_dir(stage.path("mine")).unwrap();
    stage
        .udsink("new .")
        .current_dir(stage.path("mine"))
        .exits(0);
    assert!(stage.read("mine/Cargo.toml").contains("name = \"mine\""));

    for (taken, file) in [("mine", "mine/src/lib.rs"), ("file", "file")] {
        fs::write(stage.path(file), "my work").unwrap();
        stage
            .udsink(&format!("new {taken}"))
            .exits(2)
            .says("is not an empty directory");
        assert_eq!(stage.read(file), "my work");
    }
}

#[test]
fn a_bad_name_or_sdk_writes_nothing() {
    let stage = Stage::new();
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
        stage
            .udsink(&format!("new {words}"))
            .exits(2)
            .says(complaint);
    }
    assert_eq!(fs::read_dir(stage.path("")).unwrap().count(), 0);
}

#[test]
fn the_sdks_place_stays_text() {
    let stage = Stage::new();
    let checkout = r#"it's"$HOME{{name}}"#;
    for member in ["sdk", "proto"] {
        let dir = stage.path(checkout).join(member);
        fs::create_dir_all(&dir).unwrap();
        fs::write(dir.join("Cargo.toml"), "").unwrap();
    }
    for (name, path) in [("a", checkout), ("b", &format!("{checkout}/sdk"))] {
        stage
            .udsink(&format!("new {name} --sdk-path {path}"))
            .exits(0);
        let read = |file| stage.read(&format!("{name}/{file}"));
        assert!(read("Cargo.toml").contains(r#"/it's\"$HOME{{name}}/sdk" }"#));
        assert!(read("Dockerfile").contains(r#"/it\\'s\\\"\\$HOME{{name}}"]"#));
        assert!(read("README.md").contains(r#"/it'\''s"$HOME{{name}}' -t"#));
    }

    stage.udsink("new c --sdk-git file:///a\"b").exits(0);
    assert!(
        stage
            .read("c/Cargo.toml")
            .contains(r#"git = "file:///a\"b" }"#)
    );
}
