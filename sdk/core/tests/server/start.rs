use std::fs;
use std::path::Path;

use udsink::{Server, ServerExtras};
use udsink_proto::{Role, ServerInfo};

use crate::support::*;

fn server(dir: &Path) -> Server<impl udsink::Sinker + Send + Sync + use<>> {
    in_dir(Server::new(bare(acknowledge)), dir)
}

/// Starts and stops, and gives the server-info that was there in between.
async fn run(
    server: Server<impl udsink::Sinker + Send + Sync + 'static>,
) -> Result<ServerInfo, String> {
    let (file, mut contents) = (server.server_info_file().to_owned(), Vec::new());
    let result = server
        .start_until(async { contents = fs::read(file).unwrap() })
        .await;
    // As a `main` that returns it would print it.
    result.map_err(|error| format!("{error:?}"))?;
    Ok(ServerInfo::parse(&contents).unwrap())
}

#[tokio::test]
async fn a_missing_directory_is_created_and_server_info_passes_in_every_role() {
    let dir = tempfile::tempdir().unwrap();
    let info = run(server(&dir.path().join("a/b"))).await.unwrap();
    Role::ALL
        .iter()
        .try_for_each(|&role| info.check(role))
        .unwrap();
    assert_eq!(
        (&*info.language, &*info.minimum_numaflow_version),
        ("rust", "1.4.0-z")
    );
    assert_eq!(info.metadata.unwrap()["sdk"], "udsink");
}

#[tokio::test]
async fn the_minimum_engine_version_can_be_raised() {
    let dir = tempfile::tempdir().unwrap();
    let with = |version| run(server(dir.path()).with_minimum_numaflow_version(version));
    for good in ["1.8.2", "v1.8.2", "1.8.2-z"] {
        assert_eq!(
            with(good).await.unwrap().minimum_numaflow_version,
            "1.8.2-z"
        );
    }
    for bad in ["", "1.8", "latest", "1.8.x", "1.8.2-rc1"] {
        assert!(
            with(bad)
                .await
                .unwrap_err()
                .contains("not a version such as 1.8.2")
        );
    }
}

#[tokio::test]
async fn stale_files_are_replaced() {
    let dir = tempfile::tempdir().unwrap();
    drop(std::os::unix::net::UnixListener::bind(dir.path().join("sock")).unwrap());
    // A child that another test is starting may hold the listener for a moment.
    until(|| std::os::unix::net::UnixStream::connect(dir.path().join("sock")).is_err()).await;
    fs::write(dir.path().join("info"), "stale").unwrap();
    assert_eq!(run(server(dir.path())).await.unwrap().protocol, "uds");
}

#[tokio::test]
async fn a_live_socket_is_never_taken() {
    let served = serve(bare(acknowledge)).await;
    let error = run(server(served.dir.path())).await.unwrap_err();
    assert!(error.contains(&format!(
        "another process is serving on {}",
        served.socket().display()
    )));
    assert!(served.dir.path().join("info").exists());
    assert_serves(&mut served.stream().await).await;
}

#[tokio::test]
async fn a_regular_file_is_never_deleted() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("sock"), "precious").unwrap();
    assert!(
        run(server(dir.path()))
            .await
            .unwrap_err()
            .contains("is not a socket")
    );
    assert_eq!(
        fs::read_to_string(dir.path().join("sock")).unwrap(),
        "precious"
    );
}

#[tokio::test]
async fn errors_name_the_path_and_the_cause() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("file"), "").unwrap();
    fs::create_dir_all(dir.path().join("blocked/info")).unwrap();
    for (path, cause) in [
        ("x".repeat(120), "too long for a socket"),
        ("file/below".to_owned(), "Not a directory"),
        ("blocked".to_owned(), "Is a directory"),
    ] {
        let path = dir.path().join(path);
        let error = run(server(&path)).await.unwrap_err();
        assert!(
            error.contains(path.to_str().unwrap()) && error.contains(cause),
            "{error}"
        );
        assert!(!path.join("sock").exists());
    }
}
