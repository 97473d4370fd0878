//! `clarify`: a question for the user. The run itself waits for the answer, so that a restart loses neither.

use odek_core::Action;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Context;
use crate::tool::Definition;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Clarify {
    pub question: String,
    /// Up to 8 short answers to choose from
    pub choices: Option<Vec<String>>,
}

impl Definition for Clarify {
    const NAME: &str = "clarify";
    const DESCRIPTION: &str =
        "Ask the user something that you need in order to go on, and wait for the answer.";
    const READ_ONLY: bool = false;

    fn action(self) -> Action {
        Action::Own { subject: self.question, changes: false }
    }

    async fn run(self, _: &Context) -> Result<String, String> {
        Err("Nobody can be asked in this run. Choose for yourself, and say what you chose.".into())
    }
}
