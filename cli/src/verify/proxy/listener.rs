//! The proxy's port, and the faults that are injected there.

use std::net::{Ipv4Addr, SocketAddr};
use std::{io, time::Duration};

use anyhow::Context;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{sleep, timeout};

use super::switch::{Silence, State, Switch};
use super::{destination::Destination, relay};
use crate::verify::fault::Fault;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The wait after an error such as a lack of file descriptors.
const ERROR_PAUSE: Duration = Duration::from_millis(50);

/// It listens on the loopback interface alone. Dropping it closes every connection.
pub(in crate::verify) struct Proxy {
    pub(in crate::verify) address: SocketAddr,
    switch: Switch,
    /// Owns the listener and the connections' tasks.
    task: JoinHandle<()>,
    /// Keeps the port from other programs while nothing listens on it.
    _reservation: TcpSocket,
}

impl Proxy {
    pub(in crate::verify) async fn start(destination: &Destination) -> anyhow::Result<Self> {
        let name = &destination.address;
        let destination = reach(name)
            .await
            .with_context(|| format!("--proxy: cannot reach the destination at {name}"))?;
        Self::bind(destination).context("cannot start the proxy")
    }

    fn bind(destination: SocketAddr) -> io::Result<Self> {
        let reservation = TcpSocket::new_v4()?;
        reservation.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        // Only now, or the system could pick a port that another proxy shares in the same way.
        reservation.set_reuseport(true)?;
        let address = reservation.local_addr()?;
        let switch = Switch::default();
        let acceptor = Acceptor {
            address,
            destination,
            switch: switch.clone(),
        };
        Ok(Self {
            address,
            switch,
            task: tokio::spawn(acceptor.run(listen(address)?)),
            _reservation: reservation,
        })
    }

    /// Injects `fault` for `time`, from the first traffic that meets it. Dropping the future ends
    /// it. Connections that fall silent stay so, whatever the time.
    pub(in crate::verify) async fn inject(&self, fault: Fault, time: Duration) {
        struct Heal<'a>(&'a Switch);
        impl Drop for Heal<'_> {
            fn drop(&mut self) {
                self.0.set(State::Healthy);
            }
        }

        let _heal = Heal(&self.switch);
        self.switch.set(State::Armed(fault));
        self.switch
            .until(|state| *state == State::Failing(fault))
            .await;
        if fault != Fault::Silence {
            sleep(time).await;
        }
    }

    pub(in crate::verify) fn silence(&self) -> Silence {
        *self.switch.silence.borrow()
    }

    /// Waits until the sink has closed the silent connections that it used, or uses another.
    pub(in crate::verify) async fn until_silence_is_noticed(&self) {
        let is_noticed = |silence: &Silence| silence.unanswered == 0 || silence.has_had_a_reply;
        self.switch.until_silence(is_noticed).await;
    }

    pub(in crate::verify) fn is_failing(&self) -> bool {
        matches!(self.switch.get(), State::Failing(_))
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Acceptor {
    address: SocketAddr,
    destination: SocketAddr,
    switch: Switch,
}

impl Acceptor {
    async fn run(self, mut listener: TcpListener) {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                biased;
                () = self.switch.until(State::is_refusing) => {
                    drop(listener);
                    self.switch.until(|state| !state.is_refusing()).await;
                    listener = self.listen_again().await;
                }
                Some(_) = connections.join_next() => {}
                accepted = listener.accept() => match accepted {
                    Ok((sink, _)) => {
                        // A starting sink may only connect, and send nothing.
                        self.switch.meet(|fault| fault == Fault::DownAtStart);
                        connections.spawn(relay::serve(sink, self.destination, self.switch.clone()));
                    }
                    Err(_) => sleep(ERROR_PAUSE).await,
                },
            }
        }
    }

    async fn listen_again(&self) -> TcpListener {
        loop {
            match listen(self.address) {
                Ok(listener) => return listener,
                Err(_) => sleep(ERROR_PAUSE).await,
            }
        }
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseport(true)?;
    socket.bind(address)?;
    socket.listen(1024)
}

/// The first of the name's addresses that takes a connection.
async fn reach(name: &str) -> io::Result<SocketAddr> {
    timeout(CONNECT_TIMEOUT, TcpStream::connect(name))
        .await??
        .peer_addr()
}
