//! Notifications through each cloud's queue.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use silt_storage::{
    FileEventSource, PutMode, StorageOptions, list_subscriptions, remove_subscription, subscribe,
};
use silt_types::ErrorClass;

use crate::fixture::{
    CLOUDS, Cloud, Proxy, TIMEOUT, TestDirectory, expect_error, generate_unique_name,
    get_emulator_setting, to_map, wait_until_events,
};
use crate::fixture::{send_aws, send_azure, send_json};

fn call_sqs(action: &str, body: Value) -> Value {
    let target = format!("AmazonSQS.{action}");
    let headers = [
        ("x-amz-target", target.as_str()),
        ("content-type", "application/x-amz-json-1.0"),
    ];
    serde_json::from_str(&send_aws("sqs", "POST", "/", &headers, &body.to_string()))
        .unwrap_or_default()
}

fn create_sqs_queue() -> String {
    call_sqs(
        "CreateQueue",
        json!({ "QueueName": generate_unique_name() }),
    )["QueueUrl"]
        .as_str()
        .unwrap()
        .to_owned()
}

fn get_sqs_attribute(queue: &str, name: &str) -> String {
    let response = call_sqs(
        "GetQueueAttributes",
        json!({ "QueueUrl": queue, "AttributeNames": ["All"] }),
    );
    response["Attributes"][name].as_str().unwrap().to_owned()
}

fn enqueue_on_azure(queue: &str, text: &str) {
    let body = format!(
        "<QueueMessage><MessageText>{}</MessageText></QueueMessage>",
        BASE64_STANDARD.encode(text)
    );
    send_azure(
        "POST",
        &format!("{}/{queue}/messages", get_emulator_setting("AZURE_QUEUE")),
        &[],
        &body,
    );
}

fn format_blob_event(container: &str, event_type: &str, api: &str, key: &str) -> String {
    let subject = format!("/blobServices/default/containers/{container}/blobs/{key}");
    json!({ "eventType": format!("Microsoft.Storage.{event_type}"), "subject": subject, "data": { "api": api } })
        .to_string()
}

fn create_setup_options(cloud: Cloud) -> BTreeMap<String, String> {
    let mut options = to_map(&[("resourceTag.team", "data"), ("fetchParallelism", "2")]);
    options.extend(to_map(match cloud {
        Cloud::S3 => &[
            ("region", "us-east-1"),
            ("restrictNotificationSetupToSameAWSAccountId", "true"),
        ],
        Cloud::Azure => &[
            ("subscriptionId", "s"),
            ("resourceGroup", "g"),
            ("tenantId", "t"),
            ("clientId", "c"),
            ("clientSecret", "test"),
        ],
        Cloud::Gcs => &[("projectId", "silt-test")],
    }));
    if cloud == Cloud::Azure {
        options.insert(
            "connectionString".into(),
            std::env::var("AZURE_STORAGE_CONNECTION_STRING").unwrap(),
        );
    }
    options
}

fn check_resource_lifecycle(cloud: Cloud) {
    let directory = cloud.create_directory();
    let access = StorageOptions::default();
    let options = create_setup_options(cloud);
    let root = directory.location.parent().unwrap();
    let first = generate_unique_name();
    let second = format!("Table {}", generate_unique_name());
    let list = |location| list_subscriptions(location, &access, &options).unwrap();
    let remove = |stream| remove_subscription(&root, &access, stream, &options).unwrap();
    let add_file = |path: &str, consumer: &mut dyn FileEventSource| {
        directory.put_file(path, "text");
        // Azurite raises no events.
        for subscription in list(&root).iter().filter(|_| cloud == Cloud::Azure) {
            enqueue_on_azure(
                &subscription.queue,
                &format_blob_event(
                    &directory.bucket,
                    "BlobCreated",
                    "PutBlob",
                    &format!("in/{path}"),
                ),
            );
        }
        let events = wait_until_events(consumer, |events| {
            events.urls.contains(&directory.format_url(path))
        });
        assert!(
            !events.needs_listing
                && events
                    .urls
                    .iter()
                    .all(|url| url.starts_with(directory.format_url("").as_str())),
            "{events:?}"
        );
        consumer.acknowledge(events).unwrap();
    };

    let mut first_consumer = subscribe(&directory.location, &access, &first, &options).unwrap();
    let mut second_consumer = subscribe(&directory.location, &access, &second, &options).unwrap();
    root.join("in2/beside")
        .put("text", PutMode::Overwrite)
        .unwrap();
    add_file("day=1/a b+é%20.csv", &mut *first_consumer);
    wait_until_events(&mut *second_consumer, |events| !events.is_empty());

    let subscriptions = list(&root);
    assert!(
        subscriptions.len() == 2
            && subscriptions
                .iter()
                .all(|subscription| subscription.path == directory.location.url().as_str()),
        "{subscriptions:?}"
    );
    drop(subscribe(&directory.location, &access, &first, &options).unwrap());
    assert_eq!(list(&directory.location), subscriptions);
    let sibling = root.join("in2");
    assert_eq!(list(&sibling), []);

    assert_eq!([remove(&first), remove(&first)], [true, false]);
    add_file("later.csv", &mut *second_consumer);
    let remaining = list(&root);
    assert_eq!(
        [remove(&remaining[0].stream_id), remove(&second)],
        [true, false]
    );
    assert_eq!(list(&root), []);
}

#[test]
fn s3_resources_are_created_listed_and_removed() {
    check_resource_lifecycle(Cloud::S3);
}

#[test]
fn azure_resources_are_created_listed_and_removed() {
    check_resource_lifecycle(Cloud::Azure);
}

#[test]
fn gcs_resources_are_created_listed_and_removed() {
    check_resource_lifecycle(Cloud::Gcs);
}

#[test]
fn other_bucket_rules_are_preserved() {
    let directory = Cloud::S3.create_directory();
    let stream = generate_unique_name();
    let options = to_map(&[]);
    let path = format!("/{}?notification", directory.bucket);
    let filter = "<Filter><S3Key><FilterRule><Name>prefix</Name><Value>other/</Value></FilterRule></S3Key></Filter>";
    let queue = get_sqs_attribute(&create_sqs_queue(), "QueueArn");
    let fields =
        format!("<Id>theirs</Id><Queue>{queue}</Queue><Event>s3:ObjectCreated:*</Event>{filter}");
    let rule = format!("<QueueConfiguration>{fields}</QueueConfiguration>");
    send_aws(
        "s3",
        "PUT",
        &path,
        &[],
        &format!("<NotificationConfiguration>{rule}</NotificationConfiguration>"),
    );
    let get_rules = || send_aws("s3", "GET", &path, &[], "");
    let before = get_rules();
    subscribe(&directory.location, &directory.access, &stream, &options).unwrap();
    assert!(get_rules().contains("theirs") && get_rules().contains("silt-"));
    assert!(
        remove_subscription(&directory.location, &directory.access, &stream, &options).unwrap()
    );
    assert_eq!(get_rules(), before);
}

#[test]
fn sqs_messages_stay_until_acknowledged() {
    let directory = Cloud::S3.create_directory();
    let queue = create_sqs_queue();
    let s3 = |bucket: &str, key| json!({ "bucket": { "name": bucket }, "object": { "key": key } });
    let record =
        |name, bucket, key| json!({ "Records": [{ "eventName": name, "s3": s3(bucket, key) }] });
    let created = record("ObjectCreated:Put", &directory.bucket, "in/a+b%2B");
    let irrelevant = [
        json!({ "Event": "s3:TestEvent" }),
        record("ObjectRemoved:Delete", &directory.bucket, "in/removed"),
        record("ObjectCreated:Put", "another", "in/x"),
        record("ObjectCreated:Put", &directory.bucket, "in2/x"),
        record("ObjectCreated:Put", &directory.bucket, "in/marker/"),
    ];
    let relevant = [
        json!({ "Type": "Notification", "Message": created.to_string() }),
        created,
        json!({ "detail-type": "Object Created", "detail": s3(&directory.bucket, "in/c") }),
        json!("nonsense"),
    ];
    for body in irrelevant.iter().chain(&relevant) {
        call_sqs(
            "SendMessage",
            json!({ "QueueUrl": queue, "MessageBody": body.to_string() }),
        );
    }
    let mut consumer = subscribe(
        &directory.location,
        &directory.access,
        "stream",
        &to_map(&[("queueUrl", &queue)]),
    )
    .unwrap();
    let events = wait_until_events(&mut *consumer, |events| events.needs_listing);
    assert_eq!(
        events.urls,
        [directory.format_url("a b+"), directory.format_url("c")]
    );
    let get_in_flight_count = || get_sqs_attribute(&queue, "ApproximateNumberOfMessagesNotVisible");
    assert_eq!(get_in_flight_count(), relevant.len().to_string());
    consumer.acknowledge(events).unwrap();
    assert_eq!(get_in_flight_count(), "0");
    let start_time = Instant::now();
    assert!(
        consumer
            .wait_for_events(Duration::from_millis(50))
            .unwrap()
            .is_empty()
            && start_time.elapsed() < Duration::from_secs(10)
    );
}

#[test]
fn azure_events_wait_for_content_and_follow_renames() {
    let directory = Cloud::Azure.create_directory();
    let queue = generate_unique_name();
    send_azure(
        "PUT",
        &format!("{}/{queue}", get_emulator_setting("AZURE_QUEUE")),
        &[],
        "",
    );
    let enqueue_event = |event_type, api, key| {
        enqueue_on_azure(
            &queue,
            &format_blob_event(&directory.bucket, event_type, api, key),
        )
    };
    enqueue_event("BlobCreated", "CreateFile", "in/unflushed");
    enqueue_event("BlobDeleted", "DeleteBlob", "in/deleted");
    enqueue_event("BlobCreated", "FlushWithClose", "in/a");
    enqueue_event("BlobRenamed", "RenameFile", "in/b");
    let mut consumer = subscribe(
        &directory.location,
        &StorageOptions::default(),
        "stream",
        &to_map(&[("queueName", &queue)]),
    )
    .unwrap();
    let events = consumer.wait_for_events(TIMEOUT).unwrap();
    assert_eq!(
        (&events.urls, events.needs_listing),
        (
            &vec![directory.format_url("a"), directory.format_url("b")],
            false
        )
    );
    consumer.acknowledge(events).unwrap();
    enqueue_event("DirectoryRenamed", "RenameDirectory", "in/c");
    let events = consumer.wait_for_events(TIMEOUT).unwrap();
    assert_eq!(
        (events.urls, events.needs_listing),
        (vec![directory.format_url("c")], true)
    );
}

#[test]
fn existing_pubsub_subscription_is_consumed() {
    let directory = Cloud::Gcs.create_directory();
    let name = generate_unique_name();
    let topic = format!("projects/own/topics/{name}");
    let subscription = format!("projects/own/subscriptions/{name}");
    let call_pubsub = |method, path: &str, body| {
        send_json(
            method,
            &format!("{}/v1/{path}", get_emulator_setting("PUBSUB")),
            body,
        )
    };
    call_pubsub("PUT", &topic, json!({}));
    call_pubsub("PUT", &subscription, json!({ "topic": topic }));
    let mut consumer = subscribe(
        &directory.location,
        &StorageOptions::default(),
        "s",
        &to_map(&[("subscription", &subscription)]),
    )
    .unwrap();
    let event = |event_type, key| json!({ "attributes": { "eventType": event_type, "bucketId": directory.bucket, "objectId": key } });
    let messages = [
        event("OBJECT_DELETE", "in/gone"),
        event("OBJECT_FINALIZE", "in/a"),
        json!({ "data": "AAAA" }),
    ];
    call_pubsub(
        "POST",
        &format!("{topic}:publish"),
        json!({ "messages": messages }),
    );
    let events = wait_until_events(&mut *consumer, |events| {
        events.needs_listing && !events.urls.is_empty()
    });
    assert_eq!(events.urls, [directory.format_url("a")]);
    consumer.acknowledge(events).unwrap();
}

#[test]
fn consumer_recovers_after_outage() {
    let (proxy, directory) = Proxy::start_with_directory(Cloud::S3);
    let mut consumer = subscribe(
        &directory.location,
        &directory.access,
        &generate_unique_name(),
        &to_map(&[]),
    )
    .unwrap();
    let add_file = |key| {
        send_aws(
            "s3",
            "PUT",
            &format!("/{}/in/{key}", directory.bucket),
            &[],
            "",
        )
    };
    proxy.fail_next_requests(u32::MAX, 403, "");
    // This ends the long poll that began before the outage.
    add_file("before");
    let error = (0..2)
        .find_map(|_| consumer.wait_for_events(TIMEOUT).err())
        .unwrap();
    assert_eq!(error.class(), ErrorClass::PermissionDenied);
    proxy.fail_next_requests(0, 403, "");
    add_file("after");
    assert!((0..9).any(|_| {
        consumer
            .wait_for_events(TIMEOUT)
            .is_ok_and(|events| events.urls.contains(&directory.format_url("after")))
    }));
}

#[test]
fn dropped_consumer_releases_messages() {
    let directory = Cloud::S3.create_directory();
    let stream = generate_unique_name();
    let options = to_map(&[]);
    let first = subscribe(&directory.location, &directory.access, &stream, &options).unwrap();
    // Wait for the long poll to start.
    std::thread::sleep(Duration::from_millis(500));
    drop(first);
    directory.put_file("a", "text");
    let mut second = subscribe(&directory.location, &directory.access, &stream, &options).unwrap();
    wait_until_events(&mut *second, |events| {
        events.urls == [directory.format_url("a")]
    });
}

#[test]
fn missing_queue_fails_on_subscribe() {
    let missing = format!("{}/123456789012/missing", get_emulator_setting("S3"));
    for (cloud, option) in CLOUDS.into_iter().zip([
        ("queueUrl", &*missing),
        ("queueName", "missing"),
        ("subscription", "missing"),
    ]) {
        let error = expect_error(subscribe(
            &cloud.create_directory().location,
            &StorageOptions::default(),
            "s",
            &to_map(&[option]),
        ));
        assert_eq!(error.class(), ErrorClass::PathNotFound, "{error}");
    }
}

#[test]
fn invalid_option_is_rejected_by_name() {
    let [s3, azure, gcs] = CLOUDS.map(Cloud::create_directory);
    let disk = TestDirectory::new_local();
    for (directory, name, value, class) in [
        (&s3, "queueUri", "x", ErrorClass::UnknownOption),
        (&s3, "pathRewrites", "{}", ErrorClass::Unsupported),
        (&s3, "queueName", "x", ErrorClass::InvalidOption),
        (&s3, "queueUrl", "x", ErrorClass::InvalidOption),
        (&s3, "fetchParallelism", "0", ErrorClass::InvalidOption),
        (&s3, "resourceTag.vendor", "x", ErrorClass::InvalidOption),
        (&s3, "roleArn", "x", ErrorClass::PermissionDenied),
        (
            &azure,
            "connectionString",
            "AccountName=other",
            ErrorClass::InvalidOption,
        ),
        (&gcs, "projectId", "a/b", ErrorClass::InvalidOption),
        (&disk, "region", "x", ErrorClass::InvalidOption),
    ] {
        let error = expect_error(subscribe(
            &directory.location,
            &directory.access,
            "s",
            &to_map(&[(name, value)]),
        ));
        assert!(
            error.class() == class && error.message().contains(name),
            "{name}: {error}"
        );
    }
    let custom_endpoint = to_map(&[
        ("queueName", "q"),
        (
            "connectionString",
            &format!("QueueEndpoint={}", get_emulator_setting("AZURE_QUEUE")),
        ),
    ]);
    let error = expect_error(subscribe(
        &azure.location,
        &azure.access,
        "s",
        &custom_endpoint,
    ));
    assert!(error.message().contains("only an admin"), "{error}");
}
