//! The OAuth client credentials flow of Microsoft Entra.

use chrono::{TimeDelta, Utc};
use object_store::azure::AzureCredential;
use silt_types::Result;

use super::error;
use super::provider::TemporaryCredential;
use super::rest::{RestClient, Signer, get_string, percent_encode};

/// The description of this credential in error messages.
pub const SERVICE_PRINCIPAL: &str = "the Azure service principal";

/// The assumed lifetime of a token whose response has no `expires_in`.
const DEFAULT_LIFETIME_SECONDS: i64 = 600;

/// The parameters of a token request.
pub struct ServicePrincipal {
    pub authority_url: String,
    pub tenant_id: String,
    pub client_id: String,
    pub client_secret: String,
    pub scope: String,
}

impl ServicePrincipal {
    /// Requests a new bearer token.
    pub fn fetch_token(&self) -> Result<TemporaryCredential<AzureCredential>> {
        let form = [
            ("grant_type", "client_credentials"),
            ("client_id", &self.client_id),
            ("client_secret", &self.client_secret),
            ("scope", &self.scope),
        ];
        let client = RestClient::new(&self.authority_url, Signer::Anonymous)?;
        let path = format!("/{}/oauth2/v2.0/token", percent_encode(&self.tenant_id));
        let response = client
            .request("POST", &path)
            .form(&form)
            .accept_statuses(&[400, 401])
            .send("sign in")?;
        if !response.is_success() {
            return Err(error::from_response(
                "sign in",
                SERVICE_PRINCIPAL,
                401,
                &response.text,
            ));
        }
        let token = response.parse_json()?;
        let expiry = Utc::now()
            + TimeDelta::seconds(
                token["expires_in"]
                    .as_i64()
                    .unwrap_or(DEFAULT_LIFETIME_SECONDS),
            );
        Ok((
            AzureCredential::BearerToken(get_string(&token, "access_token")?.to_owned()),
            Some(expiry),
        ))
    }
}
