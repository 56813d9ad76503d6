use super::Message;

/// What the engine is to do with a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum ResponseType {
    /// Acknowledge it.
    Success,
    /// Send it again, as the vertex's retry strategy says.
    Failure,
    /// Send it to the fallback sink.
    FallBack,
    /// Put a reply in the serving store.
    Serve,
    /// Send it, or a new message, to the on-success sink.
    OnSuccess,
    /// Hand it back to the source, if the [manifest allows nacks](Response::nack).
    Nack,
}

/// How a source should redeliver a message that is handed back. A source may ignore any option.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct NackOptions {
    /// How long to wait first, in milliseconds.
    pub delay: Option<u64>,
    /// How often the message may be delivered in all.
    pub max_deliveries: Option<u32>,
    /// Why it was handed back.
    pub reason: Option<String>,
}

/// The answer of [`Sinker::sink`](crate::Sinker::sink) to one request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Response {
    /// The request's id.
    pub id: String,
    /// What the engine is to do. Of the fields below, only the one for this type is sent.
    pub response_type: ResponseType,
    /// For a failure: what the engine logs.
    pub err: Option<String>,
    /// For serve: the reply, in place of the original value.
    pub serve_response: Option<Vec<u8>>,
    /// For on-success: the message, in place of the original.
    pub on_success_msg: Option<Message>,
    /// For a nack: how to redeliver.
    pub nack_options: Option<NackOptions>,
}

impl Response {
    /// The message is stored.
    pub fn ok(id: String) -> Self {
        Self::of(id, ResponseType::Success)
    }

    /// The message is not stored, and another try may work. Bad data belongs in
    /// [`fallback`](Self::fallback): by default the engine retries 65,535 times, then exits.
    pub fn failure(id: String, err: String) -> Self {
        Self {
            err: Some(err),
            ..Self::of(id, ResponseType::Failure)
        }
    }

    /// No retry can store the message. The engine sends it to the fallback sink, and stops if
    /// there is none.
    pub fn fallback(id: String) -> Self {
        Self::of(id, ResponseType::FallBack)
    }

    /// `payload` goes to Numaflow's serving store, from which a waiting caller fetches it. The
    /// engine stops if there is no serving store.
    pub fn serve(id: String, payload: Vec<u8>) -> Self {
        Self {
            serve_response: Some(payload),
            ..Self::of(id, ResponseType::Serve)
        }
    }

    /// The message is stored. The engine then sends `payload` to the on-success sink, or the
    /// original message if `payload` is `None`. The engine stops if there is no on-success sink.
    ///
    /// It needs Numaflow 1.8.0. An older engine treats it as plain success, and forwards nothing.
    /// To refuse those engines, pass `"1.8.1"` to
    /// [`with_minimum_numaflow_version`](crate::Server::with_minimum_numaflow_version).
    pub fn on_success(id: String, payload: Option<Message>) -> Self {
        Self {
            on_success_msg: payload,
            ..Self::of(id, ResponseType::OnSuccess)
        }
    }

    /// The message is not stored, and goes back to the source.
    ///
    /// Some engines and sources lose a nacked message, and a sink cannot always tell which ones it
    /// has. So the server sends a failure instead, unless the manifest sets
    /// `UDSINK_ALLOW_NACK=true`. Set that only on Numaflow 1.8.2 or later. In a MonoVertex, the
    /// source must also be JetStream, Pulsar, SQS or HTTP.
    pub fn nack(id: String, nack_options: Option<NackOptions>) -> Self {
        Self {
            nack_options,
            ..Self::of(id, ResponseType::Nack)
        }
    }

    pub(super) fn of(id: String, response_type: ResponseType) -> Self {
        Self {
            id,
            response_type,
            err: None,
            serve_response: None,
            on_success_msg: None,
            nack_options: None,
        }
    }
}
