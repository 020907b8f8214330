//! Routes a Google Cloud Storage bucket's events through one Pub/Sub topic per stream.

use std::sync::Arc;

use serde_json::{Value, json};
use silt_types::{ErrorClass, Result};

use super::consumer::{FileEvent, Message, Queue, VISIBILITY_TIMEOUT_SECONDS};
use super::options::{NotificationOptions, create_option_error, validate_path_segment};
use super::{NotificationProvisioner, Subscription};
use crate::StorageOptions;
use crate::cloud::CloudUrl;
use crate::cloud::gcp::GcpConfig;
use crate::cloud::rest::{RestClient, get_array, get_string, percent_encode};

const OBJECT_CREATED_EVENT: &str = "OBJECT_FINALIZE";
const PUBLISHER_ROLE: &str = "roles/pubsub.publisher";
/// The time that a new IAM binding may take to reach Cloud Storage.
const IAM_PROPAGATION_DELAY: std::time::Duration = std::time::Duration::from_secs(10);
const MAX_BATCH_SIZE: usize = 1000;

/// Manages the bucket notification, Pub/Sub topic and subscription of a directory.
pub struct PubSubProvisioner<'a> {
    directory: CloudUrl<'a>,
    options: &'a NotificationOptions<'a>,
    project: Option<String>,
    storage: RestClient,
    pubsub: RestClient,
}

impl<'a> PubSubProvisioner<'a> {
    pub fn new(
        directory: CloudUrl<'a>,
        storage_options: &StorageOptions,
        options: &'a NotificationOptions<'a>,
    ) -> Result<Self> {
        let config = GcpConfig::new(storage_options)?;
        let project = options
            .get("projectId")
            .map(String::from)
            .or_else(|| config.find_project());
        Ok(Self {
            directory,
            options,
            project,
            storage: config.create_storage_client()?,
            pubsub: config.create_pubsub_client()?,
        })
    }

    fn get_project(&self) -> Result<&str> {
        validate_path_segment(
            "projectId",
            self.project
                .as_deref()
                .ok_or_else(|| create_option_error("projectId", "is required for Pub/Sub"))?,
        )
    }

    /// Returns the full resource name of `name` in `collection`, which is `topics` or `subscriptions`.
    fn qualify_name(&self, collection: &str, name: &str) -> Result<String> {
        Ok(format!(
            "projects/{}/{collection}/{name}",
            self.get_project()?
        ))
    }

    fn open_queue(&self, subscription: &str) -> Arc<dyn Queue> {
        Arc::new(PullSubscription {
            pubsub: self.pubsub.clone(),
            path: format!("/v1/{subscription}"),
        })
    }

    fn format_rules_path(&self) -> String {
        format!(
            "/storage/v1/b/{}/notificationConfigs",
            self.directory.bucket
        )
    }

    fn list_rules(&self) -> Result<Vec<Value>> {
        let response = self
            .storage
            .request("GET", &self.format_rules_path())
            .send("list the bucket's notifications")?;
        Ok(get_array(&response.parse_json()?["items"]).to_vec())
    }

    fn list_topic_rules(&self, topic: &str) -> Result<Vec<Value>> {
        let has_topic = |rule: &Value| {
            rule["topic"]
                .as_str()
                .is_some_and(|url| url.ends_with(&format!("/{topic}")))
        };
        Ok(self.list_rules()?.into_iter().filter(has_topic).collect())
    }

    /// Allows the Cloud Storage service agent of the bucket's project to publish to `topic`.
    fn grant_publisher_role(&self, topic: &str) -> Result<()> {
        let bucket = self
            .storage
            .request("GET", &format!("/storage/v1/b/{}", self.directory.bucket));
        let bucket = bucket.send("look up the bucket")?.parse_json()?;
        let agent = format!(
            "/storage/v1/projects/{}/serviceAccount",
            percent_encode(get_string(&bucket, "projectNumber")?)
        );
        let agent = self
            .storage
            .request("GET", &agent)
            .send("find the storage service account")?
            .parse_json()?;
        let member = Value::from(format!(
            "serviceAccount:{}",
            get_string(&agent, "email_address")?
        ));
        // Google's emulator does not implement IAM.
        let request = self
            .pubsub
            .request("GET", &format!("/v1/{topic}:getIamPolicy"))
            .accept_statuses(&[501]);
        let response = request.send("read the topic's policy")?;
        if !response.is_success() {
            return Ok(());
        }
        let policy = response.parse_json()?;
        let mut bindings = get_array(&policy["bindings"]).to_vec();
        if bindings.iter().any(|binding| {
            binding["role"] == PUBLISHER_ROLE && get_array(&binding["members"]).contains(&member)
        }) {
            return Ok(());
        }
        bindings.push(json!({ "role": PUBLISHER_ROLE, "members": [member] }));
        let body = json!({ "policy": { "bindings": bindings, "etag": policy["etag"] } });
        self.pubsub
            .request("POST", &format!("/v1/{topic}:setIamPolicy"))
            .json(&body)
            .send("set the topic's policy")?;
        Ok(())
    }

    fn create_if_absent(&self, resource: &str, body: &Value) -> Result<()> {
        let request = self
            .pubsub
            .request("PUT", &format!("/v1/{resource}"))
            .json(body);
        request
            .accept_statuses(&[409])
            .send(&format!("create {resource}"))?;
        Ok(())
    }

    fn add_rule(&self, rule: &Value) -> Result<()> {
        self.storage
            .request("POST", &self.format_rules_path())
            .json(rule)
            .send("add a notification to the bucket")?;
        Ok(())
    }

    /// Returns `None` if `rule` is not silt's.
    fn parse_subscription(&self, rule: &Value) -> Option<Subscription> {
        let topic = rule["topic"].as_str()?;
        let queue = topic[topic.find("projects/")?..].replacen("/topics/", "/subscriptions/", 1);
        Subscription::from_queue(
            &queue,
            &format!("{}/{}", self.directory.root, get_rule_prefix(rule)),
        )
    }
}

impl NotificationProvisioner for PubSubProvisioner<'_> {
    fn open_configured_queue(&self) -> Result<Option<Arc<dyn Queue>>> {
        let Some(name) = self.options.get("subscription") else {
            return Ok(None);
        };
        let (project, name) = match name
            .strip_prefix("projects/")
            .and_then(|rest| rest.split_once("/subscriptions/"))
        {
            Some((project, name)) => (validate_path_segment("subscription", project)?, name),
            None => (self.get_project()?, name),
        };
        Ok(Some(self.open_queue(&format!(
            "projects/{project}/subscriptions/{}",
            validate_path_segment("subscription", name)?
        ))))
    }

    fn create_resources(&self, name: &str) -> Result<Arc<dyn Queue>> {
        let topic = self.qualify_name("topics", name)?;
        let subscription = self.qualify_name("subscriptions", name)?;
        let labels = self.options.collect_tags();
        self.create_if_absent(&topic, &json!({ "labels": labels }))?;
        self.grant_publisher_role(&topic)?;
        let settings = json!({
            "topic": topic,
            "labels": labels,
            "ackDeadlineSeconds": VISIBILITY_TIMEOUT_SECONDS,
            // With an empty policy, an idle subscription never expires.
            "expirationPolicy": {},
        });
        self.create_if_absent(&subscription, &settings)?;
        let prefix = self.directory.format_key_prefix();
        if !self
            .list_topic_rules(&topic)?
            .iter()
            .any(|rule| get_rule_prefix(rule) == prefix)
        {
            let rule = json!({
                "topic": format!("//pubsub.googleapis.com/{topic}"),
                "payload_format": "NONE",
                "event_types": [OBJECT_CREATED_EVENT],
                "object_name_prefix": prefix,
            });
            match self.add_rule(&rule) {
                Err(error) if error.class() == ErrorClass::PermissionDenied => {
                    std::thread::sleep(IAM_PROPAGATION_DELAY);
                    self.add_rule(&rule)?;
                }
                result => result?,
            }
        }
        Ok(self.open_queue(&subscription))
    }

    fn list_subscriptions(&self) -> Result<Vec<Subscription>> {
        Ok(self
            .list_rules()?
            .iter()
            .filter_map(|rule| self.parse_subscription(rule))
            .collect())
    }

    fn delete_resources(&self, name: &str) -> Result<bool> {
        let topic = self.qualify_name("topics", name)?;
        let mut is_deleted = false;
        for rule in self.list_topic_rules(&topic)? {
            let path = format!(
                "{}/{}",
                self.format_rules_path(),
                percent_encode(get_string(&rule, "id")?)
            );
            self.storage
                .request("DELETE", &path)
                .accept_statuses(&[404])
                .send("remove the bucket's notification")?;
            is_deleted = true;
        }
        for resource in [self.qualify_name("subscriptions", name)?, topic] {
            let request = self
                .pubsub
                .request("DELETE", &format!("/v1/{resource}"))
                .accept_statuses(&[404]);
            is_deleted |= request.send(&format!("remove {resource}"))?.is_success();
        }
        Ok(is_deleted)
    }
}

fn get_rule_prefix(rule: &Value) -> &str {
    rule["object_name_prefix"].as_str().unwrap_or_default()
}

struct PullSubscription {
    pubsub: RestClient,
    path: String,
}

impl Queue for PullSubscription {
    fn receive_messages(&self, is_long_poll: bool) -> Result<Vec<Message>> {
        let body = json!({ "maxMessages": MAX_BATCH_SIZE, "returnImmediately": !is_long_poll });
        let response = self
            .pubsub
            .request("POST", &format!("{}:pull", self.path))
            .json(&body)
            .send("read the subscription")?;
        let mut messages = Vec::new();
        for received in get_array(&response.parse_json()?["receivedMessages"]) {
            let receipt = get_string(received, "ackId")?.into();
            messages.push(Message {
                receipt,
                events: parse_events(&received["message"]["attributes"]),
            });
        }
        Ok(messages)
    }

    fn delete_messages(&self, receipts: &[String]) -> Result<()> {
        let request = self
            .pubsub
            .request("POST", &format!("{}:acknowledge", self.path))
            .json(&json!({ "ackIds": receipts }));
        request
            .accept_statuses(&[400])
            .send("acknowledge messages")?;
        Ok(())
    }

    fn max_delete_batch_size(&self) -> usize {
        MAX_BATCH_SIZE
    }

    fn release_messages(&self, receipts: &[String]) -> Result<()> {
        let body = json!({ "ackIds": receipts, "ackDeadlineSeconds": 0 });
        self.pubsub
            .request("POST", &format!("{}:modifyAckDeadline", self.path))
            .json(&body)
            .send("release messages")?;
        Ok(())
    }
}

/// Parses the attributes of a Pub/Sub message. `None` if they are malformed.
pub(super) fn parse_events(attributes: &Value) -> Option<Vec<FileEvent>> {
    let get_field = |name: &str| attributes[name].as_str().map(String::from);
    if get_field("eventType")? != OBJECT_CREATED_EVENT {
        return Some(Vec::new());
    }
    Some(vec![FileEvent {
        bucket: get_field("bucketId")?,
        key: get_field("objectId")?,
        is_directory: false,
    }])
}
