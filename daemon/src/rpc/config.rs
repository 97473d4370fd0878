use odek_policy::Redactor;
use odek_proto::v1::config_server::Config;
use odek_proto::v1::{
    ConfigSchema, ConfigWritten, Empty, InitRequest, InitResponse, ReplaceConfigRequest, SetSecretRequest,
    SetSettingRequest, ShowSettingsRequest, ShownSetting, ShownSettings,
};
use odek_service::{ConfigError, Saved, Setting};
use tonic::{Request, Response, Status};

use super::{Answer, Handlers, convert};

#[tonic::async_trait]
impl Config for Handlers {
    async fn init(&self, request: Request<InitRequest>) -> Answer<InitResponse> {
        let InitRequest { caller, global, force } = request.into_inner();
        let path =
            self.service.init(&convert::caller(caller, None)?, global, force).map_err(convert::status)?;
        Ok(Response::new(InitResponse { path: path.display().to_string() }))
    }

    async fn show(&self, request: Request<ShowSettingsRequest>) -> Answer<ShownSettings> {
        let ShowSettingsRequest { caller, key } = request.into_inner();
        let (all, warnings) =
            self.service.show_settings(convert::caller(caller, None)?, &key).map_err(refusal)?;
        let shown = |Setting { key, value, origin }| ShownSetting { key, json: value.to_string(), origin };
        Ok(Response::new(ShownSettings { settings: all.into_iter().map(shown).collect(), warnings }))
    }

    async fn set(&self, request: Request<SetSettingRequest>) -> Answer<ConfigWritten> {
        let SetSettingRequest { caller, key, value } = request.into_inner();
        written(self.service.set_setting(&convert::caller(caller, None)?, &key, value.as_deref()))
    }

    async fn replace(&self, request: Request<ReplaceConfigRequest>) -> Answer<ConfigWritten> {
        let ReplaceConfigRequest { caller, content, original } = request.into_inner();
        written(self.service.replace_config(&convert::caller(caller, None)?, &content, &original))
    }

    async fn set_secret(&self, request: Request<SetSecretRequest>) -> Answer<Empty> {
        let SetSecretRequest { name, value } = request.into_inner();
        self.service.set_secret(&name, &value).map_err(refusal).map(|()| Response::new(Empty {}))
    }

    async fn schema(&self, _: Request<Empty>) -> Answer<ConfigSchema> {
        Ok(Response::new(ConfigSchema { json: self.service.settings_schema().to_string() }))
    }
}

fn written(saved: Result<Saved, ConfigError>) -> Answer<ConfigWritten> {
    let Saved { path, warnings } = saved.map_err(refusal)?;
    Ok(Response::new(ConfigWritten { path: path.display().to_string(), warnings }))
}

/// A status travels in a header, which must stay short.
pub(super) fn refusal(error: impl ToString) -> Status {
    Status::invalid_argument(odek_core::preview(&Redactor::default().redact(&error.to_string()), 1200))
}
