//! What needs a process of its own: the environment, signals, hooks and memory.

use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;
use udsink::Role;
use udsink_proto::sink::v1::Status::{Failure, Fallback, OnSuccess, Serve, Success};

use crate::child::{Child, socket_dir};
use crate::support::*;

#[tokio::test]
async fn the_role_picks_the_paths_and_the_legal_statuses() {
    for &role in Role::ALL {
        let (_child, mut stream) = Child::start(role, &[]).await;
        let requests = ["fallback", "serve", "on-success"].map(|value| request(value, value));
        let results = stream.exchange(requests.into()).await.unwrap();
        if role == Role::Primary {
            assert_eq!(statuses(&results), [Fallback, Serve, OnSuccess]);
        } else {
            assert_eq!(statuses(&results), [Failure, Failure, Success]);
            assert!(
                results[0]
                    .err_msg
                    .contains(&format!("this is the {role} sink"))
            );
        }
    }
}

#[tokio::test]
async fn a_signal_stops_it_cleanly() {
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        let (child, _idle) = Child::start(Role::Primary, &[]).await;
        child.signal(signal);
        assert!(child.wait().await.0);
    }
}

#[tokio::test]
async fn a_panic_reaches_stderr_and_the_programs_own_hook() {
    let (child, mut stream) = Child::start(Role::Fallback, &[]).await;
    let error = stream
        .exchange(vec![request(0, "fine"), request(1, "panic")])
        .await
        .unwrap_err();
    let report = "UDF_EXECUTION_ERROR(fb-udsink): on purpose";
    assert!(error.to_string().contains(report), "{error}");
    drop(stream);
    let (succeeded, stderr) = child.wait().await;
    assert!(
        !succeeded && stderr.contains(report) && stderr.contains("own hook ran"),
        "{stderr}"
    );
}

#[tokio::test]
async fn in_a_cluster_a_panic_that_may_quote_a_payload_is_withheld() {
    let cluster = [
        ("KUBERNETES_SERVICE_HOST", "set"),
        ("NUMAFLOW_POD", "orders-0"),
    ];
    for (value, show, text, is_shown) in [
        ("hunter2", "", "hunter2", false),
        ("hunter2", "true", "hunter2", true),
        ("panic", "", "on purpose", true),
    ] {
        let env = [cluster[0], cluster[1], ("UDSINK_SHOW_PANIC_TEXT", show)];
        let (child, mut stream) = Child::start(Role::Primary, &env).await;
        let error = stream.exchange(vec![request(0, value)]).await.unwrap_err();
        drop(stream);
        let (_, stderr) = child.wait().await;
        assert_eq!(error.to_string().contains(text), is_shown, "{error}");
        assert_eq!(stderr.contains(text), is_shown, "{stderr}");
        // The place is still told.
        assert_eq!(
            stderr.contains("panicked at sdk/core/tests"),
            !is_shown,
            "{stderr}"
        );
    }
}

#[tokio::test]
async fn logs_of_mistakes_are_rate_limited_and_hold_no_payload() {
    let (child, mut stream) = Child::start(Role::Primary, &[]).await;
    for _ in 0..200 {
        stream.exchange(vec![request(0, "secret")]).await.unwrap();
    }
    child.signal(Signal::SIGTERM);
    let (_, stderr) = child.wait().await;
    assert!(
        (10..100).contains(&stderr.matches("1 had unknown ids").count()),
        "{stderr}"
    );
    assert!(!stderr.contains("secret"));
}

#[tokio::test]
async fn the_pods_variables_are_typed() {
    let env = [
        ("NUMAFLOW_REPLICA", "3"),
        ("NUMAFLOW_MONO_VERTEX_NAME", "orders"),
        ("NUMAFLOW_MEMORY_LIMIT", "1048576"),
        ("NUMAFLOW_CPU_LIMIT", "many"),
    ];
    let (_child, mut stream) = Child::start(Role::OnSuccess, &env).await;
    let pod = stream
        .exchange(vec![request(0, "pod")])
        .await
        .unwrap()
        .remove(0)
        .err_msg;
    for field in [
        "role: OnSuccess",
        "replica: Some(3)",
        r#"vertex: Some("orders")"#,
        "memory_limit: Some(1048576)",
        "cpu_limit: None",
    ] {
        assert!(pod.contains(field), "{pod}");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn memory_is_flat_over_a_long_run() {
    let (child, mut stream) = Child::start(Role::Primary, &[]).await;
    let mut peak_kib_after = async |batches| {
        for _ in 0..batches {
            stream
                .exchange((0..50).map(|id| request(id, [0; 8192])).collect())
                .await
                .unwrap();
        }
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))
            .unwrap();
        peak.trim_end_matches("kB").trim().parse::<u64>().unwrap()
    };
    // The second leg sends 400 MB.
    let (early, late) = (peak_kib_after(100).await, peak_kib_after(1000).await);
    assert!(late < early + 8 * 1024, "{early} KiB grew to {late} KiB");
}

#[tokio::test]
async fn a_panic_that_repeats_is_reported_a_few_times_and_hides_no_other() {
    let (child, mut stream) = Child::start(Role::Primary, &[("SINKER", "panicking")]).await;
    for _ in 0..20 {
        let results = stream.exchange(batch(50)).await.unwrap();
        assert!(results.iter().all(|it| it.err_msg.contains("usual panic")));
    }
    let reports = || child.stderr().matches("own hook ran").count();
    let usual = reports();
    assert!((10..100).contains(&usual), "{usual} of 1000");
    stream.exchange(vec![request(0, "rare")]).await.unwrap();
    assert_eq!(reports(), usual + 1);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn with_no_descriptor_left_it_waits_and_warns_once() {
    let (child, mut stream) = Child::start(Role::Primary, &[]).await;
    let mut tell = async |value: &str| stream.exchange(vec![request(0, value)]).await.unwrap();
    // User and system time, in hundredths of a second.
    let cpu_time = || -> u64 {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", child.id())).unwrap();
        let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
        let times = fields.skip(11).take(2);
        times.map(|time| time.parse::<u64>().unwrap()).sum()
    };
    let warnings = || child.stderr().matches("cannot accept").count();

    tell("leak files").await;
    let (mut waiting, ()) = tokio::join!(child.stream(), async {
        until(|| warnings() > 0).await;
        // Only time can show that it does nothing.
        let before = cpu_time();
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        assert!(cpu_time() - before < 10);
        tell("close files").await;
    });
    assert_serves(&mut waiting).await;
    assert_eq!(warnings(), 1);
}

#[tokio::test]
async fn the_group_may_connect_and_no_one_else_whatever_the_umask() {
    for umask in ["000", "022", "077"] {
        let (child, _) = Child::start(Role::Primary, &[("UMASK", umask)]).await;
        let mode = |name| child.dir().join(name).metadata().unwrap().permissions();
        let modes = ["sink.sock", "sinker-server-info"].map(|name| mode(name).mode() & 0o777);
        assert_eq!(modes, [0o660, 0o644]);
    }
}

#[tokio::test]
async fn a_hook_that_is_cut_off_is_a_warning() {
    let child = Child::spawn(&socket_dir(), Role::Primary, &[("SINKER", "never-closing")]);
    until(|| child.dir().join("sinker-server-info").exists()).await;
    child.signal(Signal::SIGTERM);
    let (succeeded, stderr) = child.wait().await;
    let is_warning =
        |line: &str| line.contains("WARN") && line.contains("`close_sink` was cut off");
    assert!(succeeded && stderr.lines().any(is_warning), "{stderr}");
}

#[tokio::test]
async fn a_program_can_listen_for_a_further_signal_during_its_clean_up() {
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        let (child, _) = Child::start(Role::Primary, &[("CLEAN_UP", "hangs")]).await;
        child.signal(signal);
        until(|| child.stderr().contains("cleaning up")).await;
        child.signal(signal);
        assert!(!child.wait().await.0);
    }
}
