//! Routes a container's events through Event Grid to a queue in the same storage account.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use silt_types::{Error, ErrorClass, Result};

use super::consumer::{FileEvent, Message, Queue, VISIBILITY_TIMEOUT_SECONDS};
use super::options::{NotificationOptions, create_option_error, validate_path_segment};
use super::{NotificationProvisioner, Subscription};
use crate::StorageOptions;
use crate::cloud::azure::AzureConfig;
use crate::cloud::rest::{RestClient, create_missing_field_error, get_array, percent_encode};
use crate::cloud::{CloudUrl, is_valid_name, xml};

const API_VERSION: [(&str, &str); 1] = [("api-version", "2022-06-15")];
const SUBSCRIPTIONS_PATH: &str = "providers/Microsoft.EventGrid/eventSubscriptions";
const SUBJECT_PREFIX: &str = "/blobServices/default/containers/";
const DIRECTORY_RENAMED: &str = "Microsoft.Storage.DirectoryRenamed";
const EVENT_TYPES: [&str; 3] = [
    "Microsoft.Storage.BlobCreated",
    "Microsoft.Storage.BlobRenamed",
    DIRECTORY_RENAMED,
];
const PROVISIONING_TIMEOUT_SECONDS: usize = 180;

/// Manages the Event Grid subscription and storage queue of a directory.
pub struct EventGridProvisioner<'a> {
    directory: CloudUrl<'a>,
    storage_options: &'a StorageOptions,
    options: &'a NotificationOptions<'a>,
    config: AzureConfig<'a>,
}

impl<'a> EventGridProvisioner<'a> {
    pub fn new(
        directory: CloudUrl<'a>,
        storage_options: &'a StorageOptions,
        options: &'a NotificationOptions<'a>,
    ) -> Result<Self> {
        if directory.is_onelake() {
            return Err(
                Error::unsupported("`cloudFiles.useNotifications` on OneLake")
                    .with_hint("omit the option, and silt lists the directory periodically"),
            );
        }
        Ok(Self {
            directory,
            storage_options,
            options,
            config: AzureConfig::new(&directory, storage_options, options.get("connectionString"))?,
        })
    }

    fn open_queue(&self, name: &str) -> Result<StorageQueue> {
        Ok(StorageQueue {
            client: self.config.create_queue_client()?.join(name),
        })
    }

    /// Returns the resource id of the storage account.
    fn format_account_id(&self) -> Result<String> {
        let purpose = "to manage notifications on Azure";
        let subscription = match self.storage_options.get_variable("AZURE_SUBSCRIPTION_ID") {
            Some(id) if self.options.get("subscriptionId").is_none() => percent_encode(&id),
            _ => percent_encode(self.options.get_required("subscriptionId", purpose)?),
        };
        let group = percent_encode(self.options.get_required("resourceGroup", purpose)?);
        let account = self.directory.account;
        Ok(format!(
            "/subscriptions/{subscription}/resourceGroups/{group}/providers/Microsoft.Storage/storageAccounts/{account}"
        ))
    }

    fn create_queue(&self, name: &str) -> Result<StorageQueue> {
        let queue = self.open_queue(name)?;
        queue
            .client
            .request("PUT", "")
            .accept_statuses(&[409])
            .send("create the queue")?;
        let mut request = queue
            .client
            .request("PUT", "")
            .query(&[("comp", "metadata")]);
        for (key, value) in self.options.collect_tags() {
            if !is_valid_name(key, "_") || !value.is_ascii() {
                let problem = "must have a key of letters, digits and `_`, and an ASCII value";
                return Err(create_option_error(&format!("resourceTag.{key}"), problem));
            }
            request = request.header(&format!("x-ms-meta-{key}"), value);
        }
        request.send("tag the queue")?;
        Ok(queue)
    }
}

/// Returns the properties of the event subscription at `path`, which are `null` if it does not exist.
fn fetch_properties(management: &RestClient, path: &str) -> Result<Value> {
    let request = management
        .request("GET", path)
        .query(&API_VERSION)
        .accept_statuses(&[404]);
    Ok(request
        .send("read the Event Grid subscription")?
        .parse_json()?["properties"]
        .take())
}

impl NotificationProvisioner for EventGridProvisioner<'_> {
    fn open_configured_queue(&self) -> Result<Option<Arc<dyn Queue>>> {
        let Some(name) = self.options.get("queueName") else {
            return Ok(None);
        };
        Ok(Some(Arc::new(
            self.open_queue(validate_path_segment("queueName", name)?)?,
        )))
    }

    fn create_resources(&self, name: &str) -> Result<Arc<dyn Queue>> {
        let account_id = self.format_account_id()?;
        let management = self.config.create_management_client()?;
        let queue = self.create_queue(name)?;
        let path = format!("{account_id}/{SUBSCRIPTIONS_PATH}/{name}");
        let subject = format!(
            "{SUBJECT_PREFIX}{}/blobs/{}",
            self.directory.bucket,
            self.directory.format_key_prefix()
        );
        let mut current = fetch_properties(&management, &path)?;
        if current["filter"]["subjectBeginsWith"] != subject
            || current["provisioningState"] == "Failed"
        {
            let target = json!({ "resourceId": account_id, "queueName": name });
            let properties = json!({
                "destination": { "endpointType": "StorageQueue", "properties": target },
                "filter": { "subjectBeginsWith": subject, "includedEventTypes": EVENT_TYPES },
                "eventDeliverySchema": "EventGridSchema",
            });
            let request = management
                .request("PUT", &path)
                .query(&API_VERSION)
                .json(&json!({ "properties": properties }));
            current = request
                .send("create the Event Grid subscription")?
                .parse_json()?["properties"]
                .take();
        }
        // Events are dropped until the subscription is ready, so the first listing must wait for it.
        for _ in 0..PROVISIONING_TIMEOUT_SECONDS {
            match current["provisioningState"].as_str() {
                Some("Succeeded") => return Ok(Arc::new(queue)),
                Some("Failed" | "Canceled") => break,
                _ => thread::sleep(Duration::from_secs(1)),
            }
            current = fetch_properties(&management, &path)?;
        }
        Err(Error::new(
            ErrorClass::Io,
            format!("the Event Grid subscription `{name}` did not become ready"),
        )
        .with_hint(
            "check that the provider Microsoft.EventGrid is registered in the Azure subscription",
        ))
    }

    fn list_subscriptions(&self) -> Result<Vec<Subscription>> {
        let path = format!("{}/{SUBSCRIPTIONS_PATH}", self.format_account_id()?);
        let management = self.config.create_management_client()?;
        let container_subject = format!("{SUBJECT_PREFIX}{}/blobs", self.directory.bucket);
        let mut subscriptions = Vec::new();
        let mut request = management.request("GET", &path).query(&API_VERSION);
        loop {
            let page = request
                .send("list the Event Grid subscriptions")?
                .parse_json()?;
            for entry in get_array(&page["value"]) {
                if let Some(name) = entry["name"].as_str()
                    && let Some(subject) =
                        entry["properties"]["filter"]["subjectBeginsWith"].as_str()
                    && let Some(prefix) = subject.strip_prefix(&container_subject)
                {
                    subscriptions.extend(Subscription::from_queue(
                        name,
                        &format!("{}{prefix}", self.directory.root),
                    ));
                }
            }
            let Some((_, query)) = page["nextLink"]
                .as_str()
                .and_then(|link| link.split_once('?'))
            else {
                return Ok(subscriptions);
            };
            request = management.request("GET", &format!("{path}?{query}"));
        }
    }

    fn delete_resources(&self, name: &str) -> Result<bool> {
        let path = format!("{}/{SUBSCRIPTIONS_PATH}/{name}", self.format_account_id()?);
        let management = self.config.create_management_client()?;
        let queue = self.open_queue(name)?;
        let request = management
            .request("DELETE", &path)
            .query(&API_VERSION)
            .accept_statuses(&[404]);
        let had_subscription = matches!(
            request.send("remove the Event Grid subscription")?.status,
            200 | 202
        );
        let had_queue = queue
            .client
            .request("DELETE", "")
            .accept_statuses(&[404])
            .send("remove the queue")?
            .is_success();
        Ok(had_subscription || had_queue)
    }
}

struct StorageQueue {
    client: RestClient,
}

impl Queue for StorageQueue {
    fn receive_messages(&self, _is_long_poll: bool) -> Result<Vec<Message>> {
        let query = [
            ("numofmessages", "32"),
            ("visibilitytimeout", &VISIBILITY_TIMEOUT_SECONDS.to_string()),
        ];
        let response = self
            .client
            .request("GET", "/messages")
            .query(&query)
            .send("read the queue")?;
        xml::find_elements(&response.text, "QueueMessage")
            .map(|element| parse_message(element.inner_xml))
            .collect()
    }

    fn delete_messages(&self, receipts: &[String]) -> Result<()> {
        for receipt in receipts {
            self.client
                .request("DELETE", receipt)
                .accept_statuses(&[400, 404])
                .send("delete a message")?;
        }
        Ok(())
    }

    fn max_delete_batch_size(&self) -> usize {
        1
    }
}

/// The receipt is the path and query of the request that deletes the message.
fn parse_message(message: &str) -> Result<Message> {
    let get_field =
        |name| xml::find_text(message, name).ok_or_else(|| create_missing_field_error(name));
    let id = percent_encode(&get_field("MessageId")?);
    let pop_receipt = percent_encode(&get_field("PopReceipt")?);
    let events = xml::find_text(message, "MessageText").and_then(|body| parse_events(&body));
    Ok(Message {
        receipt: format!("/messages/{id}?popreceipt={pop_receipt}"),
        events,
    })
}

/// Parses one event or an array, in the Event Grid or CloudEvents schema. `None` if `body` is malformed.
pub(super) fn parse_events(body: &str) -> Option<Vec<FileEvent>> {
    let json: Value =
        serde_json::from_slice(&BASE64_STANDARD.decode(body).unwrap_or_else(|_| body.into()))
            .ok()?;
    let mut events = Vec::new();
    for event in json
        .as_array()
        .map_or(std::slice::from_ref(&json), Vec::as_slice)
    {
        let event_type = event["eventType"].as_str().or(event["type"].as_str())?;
        let precedes_content = matches!(
            event["data"]["api"].as_str(),
            Some("CreateFile" | "SftpCreate")
        );
        if EVENT_TYPES.contains(&event_type) && !precedes_content {
            let (container, key) = event["subject"]
                .as_str()?
                .strip_prefix(SUBJECT_PREFIX)?
                .split_once("/blobs/")?;
            events.push(FileEvent {
                bucket: container.into(),
                key: key.into(),
                is_directory: event_type == DIRECTORY_RENAMED,
            });
        }
    }
    Some(events)
}
