//! An open connection, and the way in which statements are sent over it.

use std::num::NonZeroUsize;
use std::ops::Deref;

use futures_util::FutureExt;
use futures_util::future::maybe_done;
use lru::LruCache;
use parking_lot::Mutex;
use tokio_postgres::{Client, Error, Statement as Prepared};
use tokio_util::task::AbortOnDropHandle;

use crate::statement::{Array, Statement};

/// Each takes memory in the server. A table needs one for each mix of absent fields.
const MAX_PREPARED: NonZeroUsize = NonZeroUsize::new(32).expect("it is not zero");

/// Dropping it closes the socket, even if the server never answers.
pub(crate) struct Connection {
    client: Client,
    /// `None` behind a pooler such as PgBouncer. There the next transaction may get another session,
    /// in which the name of a prepared statement stands for another client's.
    prepared: Option<Mutex<LruCache<String, Prepared>>>,
    _task: AbortOnDropHandle<Result<(), Error>>,
}

impl Connection {
    pub(crate) fn new(
        client: Client,
        task: AbortOnDropHandle<Result<(), Error>>,
        owns_session: bool,
    ) -> Self {
        Self {
            client,
            prepared: owns_session.then(|| Mutex::new(LruCache::new(MAX_PREPARED))),
            _task: task,
        }
    }

    /// Whether no other client shares the server's session, which then keeps the sink's settings.
    pub(crate) fn owns_session(&self) -> bool {
        self.prepared.is_some()
    }

    /// Sends all the statements before it waits for the first answer, and returns the first error.
    ///
    /// Inside a transaction, the statements after one that failed do nothing, and a `COMMIT` rolls
    /// back.
    pub(crate) async fn pipeline(&self, statements: &[Statement]) -> Result<(), Error> {
        // This comes first, because an answer that nobody is reading holds up all the later ones.
        self.prepare_one(statements).await?;
        let mut answers = Vec::with_capacity(statements.len());
        for statement in statements {
            // The first poll sends the statement, so this loop decides the order.
            let mut answer = Box::pin(maybe_done(self.execute(statement)));
            answer.as_mut().now_or_never();
            answers.push(answer);
        }
        let mut result = Ok(());
        for mut answer in answers {
            answer.as_mut().await;
            if let Some(answered) = answer.as_mut().take_output() {
                result = result.and(answered);
            }
        }
        result
    }

    /// Prepares the first statement that is new. Each takes a round trip, so any others wait for a
    /// later call.
    async fn prepare_one(&self, statements: &[Statement]) -> Result<(), Error> {
        let Some(cache) = &self.prepared else {
            return Ok(());
        };
        let is_new = |it: &&Statement| it.keeps_plan && !cache.lock().contains(&it.sql);
        if let Some(Statement { sql, arrays, .. }) = statements.iter().find(is_new) {
            let types = Vec::from_iter(arrays.iter().map(Array::sql_type));
            let prepared = self.client.prepare_typed(sql, &types).await?;
            cache.lock().put(sql.clone(), prepared);
        }
        Ok(())
    }

    async fn execute(&self, statement: &Statement) -> Result<(), Error> {
        let cache = self.prepared.as_ref();
        let prepared = cache.and_then(|cache| cache.lock().get(&statement.sql).cloned());
        if let Some(prepared) = prepared {
            self.client
                .execute_raw(&prepared, &statement.arrays)
                .await?;
        } else if statement.arrays.is_empty() {
            self.client.batch_execute(&statement.sql).await?;
        } else {
            let parameters = Vec::from_iter(statement.arrays.iter().map(Array::parameter));
            self.client
                .execute_typed(&statement.sql, &parameters)
                .await?;
        }
        Ok(())
    }
}

impl Deref for Connection {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}
