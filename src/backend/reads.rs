//! The reads that a live run and a plan share.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::caches::Caches;
use super::calls::{Calls, in_call};
use crate::chore::permission::Verb;
use crate::clock::Clock;
use crate::cluster::Request;
use crate::effect::{Get, List, ListId, Page, Reply, Target};
use crate::fault::{ErrorKind, Fault};
use crate::kubernetes::{ListFilter, ListOptions, Object};

const CACHED_PAGE_SIZE: usize = 250;
/// About what a state value takes once a script holds it, for each byte of its JSON.
const MEMORY_PER_BYTE: u64 = 2;

pub struct Reads {
    pub calls: Calls,
    pub caches: Caches,
    clock: Clock,
    /// The readings still to replay, with the next at the end. The last one is repeated.
    replayed_times: Vec<Timestamp>,
    memory_limit: u64,
    open_lists: HashMap<ListId, (Target, Rest)>,
    lists_begun: u64,
}

/// What is left of a list.
enum Rest {
    Server { token: String },
    Cache(std::vec::IntoIter<Arc<Object>>),
}

impl Reads {
    pub fn new(
        calls: Calls,
        caches: Caches,
        clock: Clock,
        mut replayed_times: Vec<Timestamp>,
        memory_limit: u64,
    ) -> Self {
        replayed_times.reverse();
        Self { calls, caches, clock, replayed_times, memory_limit, open_lists: HashMap::new(), lists_begun: 0 }
    }

    pub fn now(&mut self) -> Timestamp {
        match self.replayed_times[..] {
            [] => self.clock.now(),
            [last] => last,
            [.., next] => {
                self.replayed_times.pop();
                next
            }
        }
    }

    pub fn get(&self, Get { target, name, .. }: &Get) -> Result<Option<Arc<Object>>, Fault> {
        if let Some(cache) = self.caches.cache_of(target, false) {
            let cached = cache.get(target.namespace(), name);
            // A cache with selectors may only have left the object out.
            if cached.is_some() || !cache.scope.has_selector() {
                return Ok(cached);
            }
        }
        let (cluster, api) = self.calls.resolve(target)?;
        let request = Request::get(api.path(target.namespace(), name, target.subresource()));
        match self.calls.send(cluster, request, &target.access(Verb::Get, name)) {
            Ok(json) => Ok(Some(Arc::new(Object::parse(json)?))),
            Err(fault) if fault.is_missing_object() => Ok(None),
            Err(fault) => Err(fault),
        }
    }

    pub fn list(&mut self, list: &List) -> Result<Page, Fault> {
        let List { target, options, continues } = list;
        let (id, rest) = match *continues {
            None => self.begin_list(target, options),
            Some(id) => match self.open_lists.remove(&id) {
                // The guard has judged the effect's target, so the list must be of no other.
                Some((begun_on, rest)) if begun_on == *target => (id, rest),
                _ => return Err(Fault::invalid("this list has ended: start another")),
            },
        };
        let filter = ListFilter::new(options)?;
        let (items, rest) = match rest {
            Rest::Server { token } => {
                let (cluster, api) = self.calls.resolve(target)?;
                let options = self.narrowed(list);
                let page = self.calls.wait(cluster.list_page(&api, target.namespace(), &options, &token));
                let page = page.map_err(|fault| in_call(fault, target.access(Verb::List, "")))?;
                (page.items.into_iter().map(Arc::new).collect(), page.next.map(|token| Rest::Server { token }))
            }
            Rest::Cache(mut objects) => {
                let page = objects.by_ref().take(CACHED_PAGE_SIZE).filter(|object| filter.matches_labels(object));
                (page.collect(), (objects.len() > 0).then_some(Rest::Cache(objects)))
            }
        };
        let Some(rest) = rest else { return Ok(Page { items, next: None }) };
        self.open_lists.insert(id, (target.clone(), rest));
        Ok(Page { items, next: Some(id) })
    }

    fn begin_list(&mut self, target: &Target, options: &ListOptions) -> (ListId, Rest) {
        self.lists_begun += 1;
        let rest = match self.caches.cache_of(target, options.metadata_only) {
            Some(cache)
                if options.field_selector.is_empty() || options.field_selector == cache.scope.field_selector =>
            {
                Rest::Cache(cache.list(target.namespace()).into_iter())
            }
            _ => Rest::Server { token: String::new() },
        };
        (ListId(self.lists_begun), rest)
    }

    /// Where something else has to stand in for a cache, the list must not grow beyond what the watch selects.
    pub fn narrowed(&self, list: &List) -> ListOptions {
        match self.caches.scope_of(&list.target) {
            Some(scope) => list.options.clone().within(&scope.list_options()),
            None => list.options.clone(),
        }
    }

    pub fn close_list(&mut self, id: ListId) {
        self.open_lists.remove(&id);
    }

    pub fn state(&self, key: &str) -> Result<Reply, Fault> {
        let reading = self.calls.state(key, self.calls.store.read(key))?;
        Ok(Reply::State { value: reading.value.unwrap_or_default(), version: reading.shard_version })
    }

    /// Each key that starts with `prefix`, with its value as JSON text.
    pub fn state_entries(&self, prefix: &str) -> Result<BTreeMap<String, String>, Fault> {
        let (mut entries, mut memory) = (BTreeMap::new(), 0);
        let keep = |key: String, value: Value| {
            let text = value.to_string();
            memory += (key.len() + text.len()) as u64 * MEMORY_PER_BYTE;
            if memory <= self.memory_limit {
                entries.insert(key, text);
            }
        };
        self.calls.state(prefix, self.calls.store.each(prefix, keep))?;
        if memory > self.memory_limit {
            let message =
                "the state entries don't fit in the run's memory: give a longer prefix, or raise `limits.memory`";
            return Err(Fault::new(ErrorKind::MemoryLimit, message));
        }
        Ok(entries)
    }
}
