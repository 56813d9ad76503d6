//! The sinks of a run, one for each role that has a command.

use futures_util::future::{join_all, select_all, try_join_all};
use tokio::sync::mpsc;
use udsink_proto::Role;

use super::args::Args;
use super::remote::{Fault, Remote};
use crate::peer::{self, NOTE_AFTER, Output, Peer};
use crate::{error::Failed, terminal};

pub(super) struct Pod {
    peers: Vec<Peer>,
    report: mpsc::UnboundedSender<(Role, Fault)>,
    faults: mpsc::UnboundedReceiver<(Role, Fault)>,
}

pub(super) struct Remotes {
    pub(super) primary: Remote,
    pub(super) fallback: Option<Remote>,
    pub(super) on_success: Option<Remote>,
}

impl Remotes {
    pub(super) async fn close(self) {
        let all = [Some(self.primary), self.fallback, self.on_success];
        join_all(all.into_iter().flatten().map(Remote::close)).await;
    }
}

impl Pod {
    pub(super) fn new() -> Self {
        let (report, faults) = mpsc::unbounded_channel();
        Self {
            peers: Vec::new(),
            report,
            faults,
        }
    }

    /// Starts the sinks side by side, and opens a stream to each.
    pub(super) async fn start(&mut self, args: &Args) -> anyhow::Result<Remotes> {
        let shell = |line: &Option<String>| line.as_deref().map(|line| args.sink.shell(line));
        let targets = [
            (Role::Primary, Some(args.sink.target())),
            (Role::Fallback, shell(&args.fallback)),
            (Role::OnSuccess, shell(&args.on_success)),
        ];
        for (role, target) in targets {
            let Some(target) = target else { continue };
            // As in a pod, they share the primary sink's directory, where it leaves its reasons.
            let shared = self.peers.first().map(|primary| primary.endpoint().dir());
            let dir = shared.or(args.sink.socket_dir.as_deref());
            let peer = Peer::start(&target, role, dir, Output::Shown).await?;
            self.peers.push(peer);
        }

        let opened = try_join_all(self.peers.iter_mut().map(async |peer| {
            let role = peer.endpoint().role();
            let connection = peer.up().await?;
            match peer::shake_hands(&connection, role).await {
                Ok(stream) => anyhow::Ok(Remote::new(peer.endpoint(), stream, self.report.clone())),
                Err(breach) => Err(peer.explain(breach).await.into()),
            }
        }));
        let mut remotes = opened.await?.into_iter();
        Ok(Remotes {
            primary: remotes.next().expect("there is a primary sink"),
            fallback: args.fallback.as_ref().and_then(|_| remotes.next()),
            on_success: args.on_success.as_ref().and_then(|_| remotes.next()),
        })
    }

    /// Waits until a sink breaks the contract or exits.
    pub(super) async fn fault(&mut self) -> Failed {
        let exits = self.peers.iter_mut().map(|peer| Box::pin(peer.exited()));
        let (role, fault) = tokio::select! {
            biased;
            Some(fault) = self.faults.recv() => fault,
            (exit, ..) = select_all(exits) => return Failed(exit),
        };
        let peer = self
            .peers
            .iter_mut()
            .find(|peer| peer.endpoint().role() == role);
        let peer = peer.expect("a remote has a peer");
        match fault {
            Fault::Breach(breach) => peer.explain(breach).await,
            Fault::Status(text) => peer.broke(text),
        }
    }

    /// Stops the sinks, and says which did not end well.
    pub(super) async fn stop(&mut self) -> Result<(), Failed> {
        let stops = join_all(self.peers.iter_mut().map(Peer::stop));
        let late = || "still waiting for a sink to exit after SIGTERM: Ctrl-C kills it";
        let troubles = terminal::note_if_slow(NOTE_AFTER, stops, late).await;
        let troubles: Vec<_> = troubles.into_iter().flatten().collect();
        if troubles.is_empty() {
            Ok(())
        } else {
            Err(Failed(troubles.join("\n")))
        }
    }
}

impl Drop for Pod {
    fn drop(&mut self) {
        // The primary sink takes the directory with it, so it goes last.
        while self.peers.pop().is_some() {}
    }
}
