//! An SQS queue of S3 events.

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use silt_types::Result;

use super::consumer::{FileEvent, Message, Queue, VISIBILITY_TIMEOUT_SECONDS};
use crate::cloud::rest::{RestClient, get_array, get_string};

/// The maximum number of messages in one SQS request.
const MAX_BATCH_SIZE: usize = 10;
const MAX_LONG_POLL_SECONDS: u32 = 20;

/// An SQS queue of file events.
pub struct SqsQueue {
    /// Requests go to this client's endpoint and have `url` only as a parameter, so a user cannot redirect them.
    pub client: RestClient,
    pub url: String,
}

/// Calls the SQS `action`, such as `CreateQueue`, and returns its result.
pub fn call_action(client: &RestClient, action: &str, parameters: &Value) -> Result<Value> {
    client
        .request("POST", "/")
        .header("x-amz-target", &format!("AmazonSQS.{action}"))
        .body("application/x-amz-json-1.0", parameters.to_string())
        .send(&format!("call sqs:{action}"))?
        .parse_json()
}

impl SqsQueue {
    /// Calls the SQS `action` on this queue, and returns its result.
    pub fn call_action(&self, action: &str, mut parameters: Value) -> Result<Value> {
        parameters["QueueUrl"] = self.url.as_str().into();
        call_action(&self.client, action, &parameters)
    }

    fn call_batch_action(
        &self,
        action: &str,
        receipts: &[String],
        entry_parameters: &Value,
    ) -> Result<()> {
        let mut entries = vec![entry_parameters.clone(); receipts.len()];
        for (index, (entry, receipt)) in entries.iter_mut().zip(receipts).enumerate() {
            entry["Id"] = index.to_string().into();
            entry["ReceiptHandle"] = receipt.as_str().into();
        }
        self.call_action(action, json!({ "Entries": entries }))?;
        Ok(())
    }

    /// Requests the queue's ARN.
    pub fn fetch_arn(&self) -> Result<String> {
        let response = self.call_action(
            "GetQueueAttributes",
            json!({ "AttributeNames": ["QueueArn"] }),
        )?;
        get_string(&response["Attributes"], "QueueArn").map(String::from)
    }
}

impl Queue for SqsQueue {
    fn receive_messages(&self, is_long_poll: bool) -> Result<Vec<Message>> {
        let parameters = json!({
            "MaxNumberOfMessages": MAX_BATCH_SIZE,
            "WaitTimeSeconds": if is_long_poll { MAX_LONG_POLL_SECONDS } else { 0 },
            "VisibilityTimeout": VISIBILITY_TIMEOUT_SECONDS,
        });
        let mut messages = Vec::new();
        for message in get_array(&self.call_action("ReceiveMessage", parameters)?["Messages"]) {
            let receipt = get_string(message, "ReceiptHandle")?.to_owned();
            messages.push(Message {
                receipt,
                events: message["Body"].as_str().and_then(parse_events),
            });
        }
        Ok(messages)
    }

    fn delete_messages(&self, receipts: &[String]) -> Result<()> {
        self.call_batch_action("DeleteMessageBatch", receipts, &json!({}))
    }

    fn max_delete_batch_size(&self) -> usize {
        MAX_BATCH_SIZE
    }

    fn release_messages(&self, receipts: &[String]) -> Result<()> {
        self.call_batch_action(
            "ChangeMessageVisibilityBatch",
            receipts,
            &json!({ "VisibilityTimeout": 0 }),
        )
    }
}

/// Parses a message that came from S3 directly, through SNS or through EventBridge. `None` if it is malformed.
pub(super) fn parse_events(body: &str) -> Option<Vec<FileEvent>> {
    let message: Value = serde_json::from_str(body).ok()?;
    if message["Type"] == "Notification" {
        return parse_events(message["Message"].as_str()?);
    }
    if message["detail-type"] == "Object Created" {
        return Some(vec![parse_object(&message["detail"])?]);
    }
    if message["Event"] == "s3:TestEvent" || message["source"] == "aws.s3" {
        return Some(Vec::new());
    }
    let mut events = Vec::new();
    for record in message["Records"].as_array()? {
        if record["eventName"]
            .as_str()
            .is_none_or(|name| name.contains("ObjectCreated"))
        {
            let mut event = parse_object(&record["s3"])?;
            // Unlike EventBridge, S3 form-encodes the key.
            event.key = percent_decode_str(&event.key.replace('+', " "))
                .decode_utf8()
                .ok()?
                .into();
            events.push(event);
        }
    }
    Some(events)
}

fn parse_object(detail: &Value) -> Option<FileEvent> {
    Some(FileEvent {
        bucket: detail["bucket"]["name"].as_str()?.into(),
        key: detail["object"]["key"].as_str()?.into(),
        is_directory: false,
    })
}
