//! Routes S3 events through an SNS topic to one SQS queue per stream.
//!
//! S3 rejects rules with overlapping prefixes, so the streams on one directory share a topic. Deleting the last of
//! them deletes the topic.

use std::sync::Arc;

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use silt_types::{Error, ErrorClass, Result};

use super::consumer::Queue;
use super::options::{NotificationOptions, create_option_error};
use super::sqs::{self, SqsQueue};
use super::{NAME_PREFIX, NotificationProvisioner, Subscription, format_resource_name};
use crate::StorageOptions;
use crate::cloud::aws::{AwsConfig, RoleOptions};
use crate::cloud::rest::{
    RestClient, RestResponse, create_missing_field_error, get_array, get_string, percent_encode,
};
use crate::cloud::{CloudUrl, s3, xml};

/// S3 has no conditional write of the configuration, so a concurrent write can undo silt's. It is read back.
const MAX_RULE_ATTEMPTS: usize = 4;
const MAX_TAG_CHARS: usize = 256;

/// Manages the S3 notification rule, SNS topic and SQS queue of a directory.
pub struct SnsProvisioner<'a> {
    directory: CloudUrl<'a>,
    options: &'a NotificationOptions<'a>,
    s3: RestClient,
    sns: RestClient,
    sqs: RestClient,
}

/// A bucket's notification configuration.
struct Configuration {
    /// The content of the root element, with the rules of every owner.
    xml: String,
    own_rules: Vec<Rule>,
}

/// One of silt's rules in a [`Configuration`].
struct Rule {
    xml: String,
    topic_arn: String,
    prefix: String,
}

impl Rule {
    /// Returns `None` if the rule is not silt's.
    fn parse(element: xml::Element) -> Option<Self> {
        if !xml::find_text(element.inner_xml, "Id")?.starts_with(NAME_PREFIX) {
            return None;
        }
        let encoded_prefix = xml::find_text(element.inner_xml, "Value")
            .unwrap_or_default()
            .replace('+', " ");
        Some(Self {
            xml: element.outer_xml.to_owned(),
            topic_arn: xml::find_text(element.inner_xml, "Topic")?,
            prefix: percent_decode_str(&encoded_prefix)
                .decode_utf8_lossy()
                .into(),
        })
    }
}

struct TopicSubscription {
    arn: String,
    endpoint_arn: String,
}

impl<'a> SnsProvisioner<'a> {
    pub fn new(
        directory: CloudUrl<'a>,
        storage_options: &StorageOptions,
        options: &'a NotificationOptions<'a>,
    ) -> Result<Self> {
        let mut storage_options = storage_options.clone();
        let queue_region = options
            .get("queueUrl")
            .and_then(|url| url.strip_prefix("https://sqs.")?.split_once('.'));
        if let Some((region, _)) = queue_region {
            storage_options
                .keys
                .insert("REGION".to_owned(), region.to_owned());
        }
        let role = RoleOptions {
            external_id: options.get("roleExternalId"),
            session_name: options.get("roleSessionName"),
            sts_endpoint: options.get("stsEndpoint"),
        };
        // An access point cannot change the bucket's notification configuration.
        storage_options.keys.remove("AWS_ACCESS_POINT");
        let mut config = AwsConfig::new(&storage_options, &role)?;
        let s3 = s3::create_client(directory.bucket, &config)?;
        // S3 publishes only to topics and queues in the bucket's region.
        if queue_region.is_none()
            && options.get("region").is_none()
            && let Some(region) = s3::fetch_bucket_region(&s3)?
        {
            config.region = region;
        }
        Ok(Self {
            directory,
            options,
            s3,
            sns: config.create_client("sns")?,
            sqs: config.create_client("sqs")?,
        })
    }

    fn open_queue(&self, url: &str) -> SqsQueue {
        SqsQueue {
            client: self.sqs.clone(),
            url: url.to_owned(),
        }
    }

    fn find_queue(&self, name: &str) -> Result<Option<SqsQueue>> {
        match ignore_not_found(sqs::call_action(
            &self.sqs,
            "GetQueueUrl",
            &json!({ "QueueName": name }),
        ))? {
            Some(response) => Ok(Some(self.open_queue(get_string(&response, "QueueUrl")?))),
            None => Ok(None),
        }
    }

    fn call_sns(&self, action: &str, parameters: &[(&str, &str)]) -> Result<RestResponse> {
        let form = [&[("Action", action), ("Version", "2010-03-31")], parameters].concat();
        self.sns
            .request("POST", "/")
            .form(&form)
            .send(&format!("call sns:{action}"))
    }

    fn read_configuration(&self) -> Result<Configuration> {
        let response = self
            .s3
            .request("GET", "")
            .query(&[("notification", "")])
            .send("call s3:GetBucketNotification")?;
        let root = xml::find_elements(&response.text, "NotificationConfiguration").next();
        let xml = root
            .ok_or_else(|| create_missing_field_error("NotificationConfiguration"))?
            .inner_xml;
        let own_rules = xml::find_elements(xml, "TopicConfiguration")
            .filter_map(Rule::parse)
            .collect();
        Ok(Configuration {
            xml: xml.to_owned(),
            own_rules,
        })
    }

    fn write_configuration(&self, rules: &str) -> Result<()> {
        let namespace = "http://s3.amazonaws.com/doc/2006-03-01/";
        let body = format!(
            "<NotificationConfiguration xmlns=\"{namespace}\">{rules}</NotificationConfiguration>"
        );
        let request = self
            .s3
            .request("PUT", "")
            .query(&[("notification", "")])
            .body("application/xml", body);
        match request.send("call s3:PutBucketNotification") {
            Ok(_) => Ok(()),
            Err(error) if error.class() == ErrorClass::Io => Err(error.with_hint(
                "if another rule covers this directory, send its events to a queue and give `cloudFiles.queueUrl`",
            )),
            Err(error) => Err(error),
        }
    }

    /// Returns the ARN of the topic that receives the directory's events.
    fn find_or_create_topic(&self) -> Result<String> {
        let name = format_resource_name(self.directory.url);
        let prefix = self.directory.format_key_prefix();
        for _ in 0..MAX_RULE_ATTEMPTS {
            let Configuration { xml, own_rules } = self.read_configuration()?;
            if let Some(rule) = own_rules
                .into_iter()
                .find(|rule| prefix.starts_with(&rule.prefix))
            {
                return Ok(rule.topic_arn);
            }
            let topic_arn = self.create_topic(&name)?;
            if let Err(error) =
                self.write_configuration(&(format_rule(&name, &topic_arn, &prefix) + &xml))
            {
                // A topic is found only through its rule, so one without a rule would never be deleted.
                let configuration = self.read_configuration();
                if configuration.is_ok_and(|current| {
                    current
                        .own_rules
                        .iter()
                        .all(|rule| rule.topic_arn != topic_arn)
                }) {
                    let _ = self.call_sns("DeleteTopic", &[("TopicArn", &topic_arn)]);
                }
                return Err(error);
            }
        }
        let message = format!(
            "the bucket's notification rule `{name}` was overwritten {MAX_RULE_ATTEMPTS} times"
        );
        Err(Error::new(ErrorClass::Io, message).with_hint("try again"))
    }

    /// Creates a topic to which the bucket may publish, and returns its ARN.
    fn create_topic(&self, name: &str) -> Result<String> {
        let is_restricted = self
            .options
            .parse_boolean("restrictNotificationSetupToSameAWSAccountId")?;
        let topic_arn = self
            .call_sns("CreateTopic", &[("Name", name)])?
            .get_element("TopicArn")?;
        let ["arn", partition, _, _, account, _] = topic_arn.split(':').collect::<Vec<_>>()[..]
        else {
            return Err(create_missing_field_error("TopicArn"));
        };
        let bucket_arn = format!("arn:{partition}:s3:::{}", self.directory.bucket);
        let mut condition = json!({ "ArnEquals": { "aws:SourceArn": bucket_arn } });
        if is_restricted {
            condition["StringEquals"] = json!({ "aws:SourceAccount": account });
        }
        let policy = format_policy("s3.amazonaws.com", "sns:Publish", &topic_arn, &condition);
        self.call_sns(
            "SetTopicAttributes",
            &[
                ("TopicArn", &topic_arn),
                ("AttributeName", "Policy"),
                ("AttributeValue", &policy),
            ],
        )?;
        let mut parameters = vec![("ResourceArn".to_owned(), topic_arn.as_str())];
        for (number, (key, value)) in (1..).zip(self.options.collect_tags()) {
            parameters.push((format!("Tags.member.{number}.Key"), key));
            parameters.push((format!("Tags.member.{number}.Value"), value));
        }
        let parameters: Vec<_> = parameters
            .iter()
            .map(|(name, value)| (name.as_str(), *value))
            .collect();
        self.call_sns("TagResource", &parameters)?;
        Ok(topic_arn)
    }

    fn list_topic_subscriptions(&self, topic_arn: &str) -> Result<Vec<TopicSubscription>> {
        let mut subscriptions = Vec::new();
        let mut next_token: Option<String> = None;
        loop {
            let mut parameters = vec![("TopicArn", topic_arn)];
            if let Some(token) = &next_token {
                parameters.push(("NextToken", token));
            }
            let Some(response) =
                ignore_not_found(self.call_sns("ListSubscriptionsByTopic", &parameters))?
            else {
                return Ok(subscriptions);
            };
            for member in xml::find_elements(&response.text, "member") {
                if let Some(arn) = xml::find_text(member.inner_xml, "SubscriptionArn")
                    && let Some(endpoint_arn) = xml::find_text(member.inner_xml, "Endpoint")
                {
                    subscriptions.push(TopicSubscription { arn, endpoint_arn });
                }
            }
            next_token =
                xml::find_text(&response.text, "NextToken").filter(|token| !token.is_empty());
            if next_token.is_none() {
                return Ok(subscriptions);
            }
        }
    }
}

impl NotificationProvisioner for SnsProvisioner<'_> {
    fn open_configured_queue(&self) -> Result<Option<Arc<dyn Queue>>> {
        match self.options.get("queueUrl") {
            Some(url) if !url.contains("://") => Err(create_option_error(
                "queueUrl",
                "must be a URL, not a name or an ARN",
            )),
            url => Ok(url.map(|url| Arc::new(self.open_queue(url)) as _)),
        }
    }

    fn create_resources(&self, name: &str) -> Result<Arc<dyn Queue>> {
        let topic_arn = self.find_or_create_topic()?;
        let response = sqs::call_action(&self.sqs, "CreateQueue", &json!({ "QueueName": name }))?;
        let queue = self.open_queue(get_string(&response, "QueueUrl")?);
        let mut tags = json!(self.options.collect_tags());
        tags["path"] = sanitize_tag_value(self.directory.url).into();
        queue.call_action("TagQueue", json!({ "Tags": tags }))?;
        let queue_arn = queue.fetch_arn()?;
        let condition = json!({ "ArnEquals": { "aws:SourceArn": topic_arn } });
        let policy = format_policy(
            "sns.amazonaws.com",
            "sqs:SendMessage",
            &queue_arn,
            &condition,
        );
        queue.call_action(
            "SetQueueAttributes",
            json!({ "Attributes": { "Policy": policy } }),
        )?;
        self.call_sns(
            "Subscribe",
            &[
                ("TopicArn", &topic_arn),
                ("Protocol", "sqs"),
                ("Endpoint", &queue_arn),
            ],
        )?;
        Ok(Arc::new(queue))
    }

    fn list_subscriptions(&self) -> Result<Vec<Subscription>> {
        let mut subscriptions = Vec::new();
        let mut parameters = json!({ "QueueNamePrefix": NAME_PREFIX, "MaxResults": 1000 });
        loop {
            let page = sqs::call_action(&self.sqs, "ListQueues", &parameters)?;
            for url in get_array(&page["QueueUrls"])
                .iter()
                .filter_map(Value::as_str)
            {
                // A deleted queue is listed for another minute.
                if let Some(response) =
                    ignore_not_found(self.open_queue(url).call_action("ListQueueTags", json!({})))?
                    && let Some(path) = response["Tags"]["path"].as_str()
                {
                    subscriptions.extend(Subscription::from_queue(url, path));
                }
            }
            match &page["NextToken"] {
                Value::Null => return Ok(subscriptions),
                token => parameters["NextToken"] = token.clone(),
            }
        }
    }

    fn delete_resources(&self, name: &str) -> Result<bool> {
        let Some(queue) = self.find_queue(name)? else {
            return Ok(false);
        };
        let queue_arn = queue.fetch_arn()?;
        for rule in self.read_configuration()?.own_rules {
            let mut subscriptions = self.list_topic_subscriptions(&rule.topic_arn)?;
            let is_shared = subscriptions
                .iter()
                .any(|subscription| subscription.endpoint_arn != queue_arn);
            subscriptions.retain(|subscription| subscription.endpoint_arn == queue_arn);
            if subscriptions.is_empty() {
                continue;
            }
            // The rule is deleted first, because S3 rejects any configuration that refers to a missing topic.
            if !is_shared {
                self.write_configuration(&self.read_configuration()?.xml.replace(&rule.xml, ""))?;
            }
            for subscription in subscriptions {
                self.call_sns("Unsubscribe", &[("SubscriptionArn", &subscription.arn)])?;
            }
            if !is_shared {
                self.call_sns("DeleteTopic", &[("TopicArn", &rule.topic_arn)])?;
            }
        }
        queue.call_action("DeleteQueue", json!({}))?;
        Ok(true)
    }
}

fn format_rule(name: &str, topic_arn: &str, prefix: &str) -> String {
    let mut fields =
        format!("<Id>{name}</Id><Topic>{topic_arn}</Topic><Event>s3:ObjectCreated:*</Event>");
    if !prefix.is_empty() {
        // S3 compares the filter with the form-encoded key.
        let value = percent_encode(prefix)
            .replace("%2F", "/")
            .replace("%20", "+");
        fields += &format!(
            "<Filter><S3Key><FilterRule><Name>prefix</Name><Value>{value}</Value></FilterRule></S3Key></Filter>"
        );
    }
    format!("<TopicConfiguration>{fields}</TopicConfiguration>")
}

fn sanitize_tag_value(value: &str) -> String {
    let is_allowed =
        |character: char| character.is_alphanumeric() || " _.:/=+-@".contains(character);
    value
        .chars()
        .map(|character| {
            if is_allowed(character) {
                character
            } else {
                '_'
            }
        })
        .take(MAX_TAG_CHARS)
        .collect()
}

fn format_policy(service: &str, action: &str, resource: &str, condition: &Value) -> String {
    let statement = json!({
        "Effect": "Allow",
        "Principal": { "RestClient": service },
        "Action": action,
        "Resource": resource,
        "Condition": condition,
    });
    json!({ "Version": "2012-10-17", "Statement": [statement] }).to_string()
}

fn ignore_not_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.class() == ErrorClass::PathNotFound => Ok(None),
        result => result.map(Some),
    }
}
