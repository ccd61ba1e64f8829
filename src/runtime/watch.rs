//! Lists and watches objects of which little is kept, without ever building their typed structs.

use std::borrow::Cow;
use std::collections::HashSet;
use std::marker::PhantomData;

use futures_util::{Stream, StreamExt, stream};
use kube::api::{ListParams, ObjectMeta};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::api::{CallError, RETRY_PAUSE, call, describe};
use crate::k8s::object::Uid;

const PAGE: u32 = 500;

/// Gives what to keep of an object's JSON, if anything.
pub type Reader<T> = fn(&str) -> serde_json::Result<Option<T>>;
/// For objects of which none may be left out.
pub trait StrictReader<T>: Fn(&str) -> serde_json::Result<T> {}
impl<T, F: Fn(&str) -> serde_json::Result<T>> StrictReader<T> for F {}

/// An object of the kind `K` as JSON, with only the metadata that identifies it.
#[derive(Clone, Debug)]
pub struct Raw<K> {
    metadata: ObjectMeta,
    json: Box<RawValue>,
    kind: PhantomData<K>,
}

impl<'de, K> Deserialize<'de> for Raw<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Identity,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Identity {
            name: Option<String>,
            namespace: Option<String>,
            uid: Option<String>,
            resource_version: Option<String>,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let object: Object = serde_json::from_str(json.get()).map_err(D::Error::custom)?;
        let Identity { name, namespace, uid, resource_version } = object.metadata;
        let metadata = ObjectMeta { name, namespace, uid, resource_version, ..Default::default() };
        Ok(Self { metadata, json, kind: PhantomData })
    }
}

impl<K: k8s_openapi::Resource> Resource for Raw<K> {
    type DynamicType = ();
    type Scope = K::Scope;

    fn kind((): &()) -> Cow<'_, str> {
        K::KIND.into()
    }

    fn group((): &()) -> Cow<'_, str> {
        K::GROUP.into()
    }

    fn version((): &()) -> Cow<'_, str> {
        K::VERSION.into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        K::URL_PATH_SEGMENT.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

impl<K: k8s_openapi::Resource> Raw<K> {
    fn uid(&self) -> Uid {
        self.metadata.uid.as_deref().unwrap_or_default().into()
    }

    fn read<T>(&self, reader: Reader<T>) -> Option<T> {
        let ObjectMeta { name, namespace, .. } = &self.metadata;
        let read = reader(self.json.get()).inspect_err(|error| {
            // The error's text can quote the object.
            let column = error.column();
            tracing::warn!(kind = K::KIND, namespace, name, column, "Cannot read an object");
        });
        read.ok()?
    }

    pub fn read_strictly<T>(&self, reader: impl StrictReader<T>) -> Result<T, CallError> {
        let name = || self.metadata.name.clone().unwrap_or_default();
        reader(self.json.get()).map_err(|_| CallError::Unreadable { kind: K::KIND, name: name() })
    }
}

pub trait Kind: k8s_openapi::Resource + Clone + std::fmt::Debug + Send + 'static {}
impl<K: k8s_openapi::Resource + Clone + std::fmt::Debug + Send + 'static> Kind for K {}

/// A page at a time.
pub async fn list<K: Kind, T>(
    api: &Api<Raw<K>>,
    fields: &str,
    reader: Reader<T>,
) -> Result<Vec<(Uid, T)>, CallError> {
    let keep = |item: &Raw<K>| Ok(item.read(reader).map(|read| (item.uid(), read)));
    page_through(api, ListParams::default().fields(fields), keep).await
}

/// Fails rather than leave out an object that cannot be read.
pub async fn list_strictly<K: Kind, T>(
    api: &Api<Raw<K>>,
    params: ListParams,
    reader: impl StrictReader<T>,
) -> Result<Vec<T>, CallError> {
    page_through(api, params, |item| item.read_strictly(&reader).map(Some)).await
}

async fn page_through<K: Kind, T>(
    api: &Api<Raw<K>>,
    params: ListParams,
    keep: impl Fn(&Raw<K>) -> Result<Option<T>, CallError>,
) -> Result<Vec<T>, CallError> {
    let (mut params, mut kept) = (params.limit(PAGE), Vec::new());
    loop {
        let page = call(api.list(&params)).await?;
        for item in &page.items {
            kept.extend(keep(item)?);
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(kept);
        }
    }
}

/// Never ends. An `Err` has been logged, and the watch goes on after a pause.
pub fn events<K>(
    api: Api<K>,
    fields: &str,
    source: &'static str,
) -> impl Stream<Item = Result<Event<K>, ()>> + Send + use<K>
where
    K: Resource + Clone + DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    let watch = watcher::watcher(api, watcher::Config::default().fields(fields).page_size(PAGE));
    watch.filter_map(move |event| async move {
        match event {
            Ok(event) => return Some(Ok(event)),
            // The API server has forgotten where the watch was, and the watcher lists anew.
            Err(watcher::Error::WatchError(status)) if status.code == 410 => return None,
            Err(error) => tracing::warn!(source, error = describe(&error), "Cannot watch"),
        }
        tokio::time::sleep(RETRY_PAUSE).await;
        Some(Err(()))
    })
}

#[derive(Debug, PartialEq)]
pub enum Change<T> {
    /// `None` for an object that is gone, or of which nothing is kept.
    Set(Uid, Option<T>),
    /// All that exists has been told.
    Synced,
    Failed,
}

/// In all namespaces. Never ends.
pub fn follow<K: Kind, T: Send>(
    client: &Client,
    reader: Reader<T>,
) -> impl Stream<Item = Change<T>> + Send + use<K, T> {
    let mut known = Known::default();
    let events = events(Api::<Raw<K>>::all(client.clone()), "", K::URL_PATH_SEGMENT);
    events.flat_map(move |event| {
        stream::iter(event.map_or_else(|()| vec![Change::Failed], |e| known.apply(e, reader)))
    })
}

/// The objects that were told of, to find those that went while the watch was broken.
#[derive(Default)]
struct Known {
    present: HashSet<Uid>,
    unconfirmed: HashSet<Uid>,
}

impl Known {
    fn apply<K: Kind, T>(&mut self, event: Event<Raw<K>>, reader: Reader<T>) -> Vec<Change<T>> {
        match event {
            Event::Init => {
                self.unconfirmed.extend(self.present.drain());
                Vec::new()
            }
            Event::InitApply(object) | Event::Apply(object) => {
                let uid = object.uid();
                self.unconfirmed.remove(&uid);
                self.present.replace(Uid::clone(&uid));
                vec![Change::Set(uid, object.read(reader))]
            }
            Event::Delete(object) => {
                self.present.remove(&object.uid());
                vec![Change::Set(object.uid(), None)]
            }
            Event::InitDone => {
                let gone = std::mem::take(&mut self.unconfirmed).into_iter();
                gone.map(|uid| Change::Set(uid, None)).chain([Change::Synced]).collect()
            }
        }
    }
}

#[test]
fn what_went_while_the_watch_was_broken_is_removed_once_the_new_list_is_whole() {
    let node = |uid: &str| -> Raw<k8s_openapi::api::core::v1::Node> {
        serde_json::from_str(&format!(r#"{{"metadata": {{"uid": "{uid}"}}}}"#)).unwrap()
    };
    let mut known = Known::default();
    let mut apply = |event| known.apply(event, |_| Ok(Some(())));
    apply(Event::Apply(node("stays")));
    apply(Event::Apply(node("goes")));
    // The first list breaks off.
    assert_eq!([apply(Event::Init), apply(Event::Init)], [[], []]);
    assert_eq!(apply(Event::InitApply(node("stays"))), [Change::Set("stays".into(), Some(()))]);
    assert_eq!(apply(Event::InitDone), [Change::Set("goes".into(), None), Change::Synced]);
}
