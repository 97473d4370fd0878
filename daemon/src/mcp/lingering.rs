//! Holds the end of the input back until each call is answered, since rmcp waits only seconds after it.

use std::collections::HashSet;

use rmcp::RoleServer;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, JsonRpcMessage, RequestId, ServerJsonRpcMessage,
};
use rmcp::transport::Transport;

pub(super) struct Lingering<T> {
    inner: T,
    unanswered: HashSet<RequestId>,
    has_ended: bool,
}

impl<T> Lingering<T> {
    pub fn new(inner: T) -> Self {
        Self { inner, unanswered: HashSet::new(), has_ended: false }
    }

    fn note(&mut self, message: &ClientJsonRpcMessage) {
        if let JsonRpcMessage::Request(asked) = message
            && matches!(asked.request, ClientRequest::CallToolRequest(_))
        {
            self.unanswered.insert(asked.id.clone());
        } else if let JsonRpcMessage::Notification(told) = message
            && let ClientNotification::CancelledNotification(cancelled) = &told.notification
            && let Some(id) = &cancelled.params.request_id
        {
            self.unanswered.remove(id);
        }
    }
}

impl<T: Transport<RoleServer>> Transport<RoleServer> for Lingering<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        let answered = match &message {
            JsonRpcMessage::Response(response) => Some(&response.id),
            JsonRpcMessage::Error(error) => error.id.as_ref(),
            _ => None,
        };
        self.unanswered.retain(|id| Some(id) != answered);
        self.inner.send(message)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        if !self.has_ended
            && let Some(message) = self.inner.receive().await
        {
            self.note(&message);
            return Some(message);
        }
        self.has_ended = true;
        // No waker is needed: to send an answer, the caller has to drop this future, and then it asks anew.
        if self.unanswered.is_empty() { None } else { std::future::pending().await }
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.inner.close().await
    }
}
