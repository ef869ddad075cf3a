//! The reads that a live run and a plan share.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::caches::Caches;
use super::calls::{Calls, in_call};
use crate::chore::permission::Verb;
use crate::clock::Clock;
use crate::cluster::state::Reading;
use crate::cluster::{Paging, Request};
use crate::effect::{Get, List, ListId, Page, Reply, StateList, StatePage, Target};
use crate::fault::Fault;
use crate::kubernetes::{Cursor, ListFilter, ListOptions, Object};

const CACHED_PAGE_SIZE: usize = 250;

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
    Server(Option<Cursor>),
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
            Ok(answer) => Ok(Some(Arc::new(Object::parse(answer.body)?))),
            Err(fault) if fault.is_missing_object() => Ok(None),
            Err(fault) => Err(fault),
        }
    }

    pub fn list(&mut self, list: &List) -> Result<Page, Fault> {
        let List { target, options, continues, may_resume } = list;
        let (id, rest) = match *continues {
            None => self.begin_list(target, options),
            Some(id) => match self.open_lists.remove(&id) {
                // The guard has judged the effect's target, so the list must be of no other.
                Some((begun_on, rest)) if begun_on == *target => (id, rest),
                _ => return Err(Fault::invalid("this list has ended: start another")),
            },
        };
        let filter = ListFilter::new(options)?;
        let (items, bytes, rest) = match rest {
            Rest::Server(cursor) => {
                let (cluster, api) = self.calls.resolve(target)?;
                let (options, paging) = (self.narrowed(list), Paging::for_run(self.memory_limit, *may_resume));
                let page = self.calls.wait(cluster.list_page(&api, target.namespace(), &options, paging, cursor));
                let page = page.map_err(|fault| in_call(fault, target.access(Verb::List, "")))?;
                let items: Vec<_> = page.items.into_iter().map(|item| item.map(Arc::new)).collect::<Result<_, _>>()?;
                let bytes = items.iter().map(|object| object.json.len()).sum();
                (items, bytes, page.next.map(|cursor| Rest::Server(Some(cursor))))
            }
            Rest::Cache(mut objects) => {
                let page = objects.by_ref().take(CACHED_PAGE_SIZE).filter(|object| filter.matches_labels(object));
                (page.collect(), 0, (objects.len() > 0).then_some(Rest::Cache(objects)))
            }
        };
        let Some(rest) = rest else { return Ok(Page { items, next: None, bytes }) };
        self.open_lists.insert(id, (target.clone(), rest));
        Ok(Page { items, next: Some(id), bytes })
    }

    /// An open list of a cache has a pointer for each object.
    pub fn held_bytes(&self) -> usize {
        let bytes = |(_, rest): &(Target, Rest)| match rest {
            Rest::Server(_) => 0,
            Rest::Cache(objects) => size_of_val(objects.as_slice()),
        };
        self.open_lists.values().map(bytes).sum()
    }

    fn begin_list(&mut self, target: &Target, options: &ListOptions) -> (ListId, Rest) {
        self.lists_begun += 1;
        let rest = match self.caches.cache_of(target, options.metadata_only) {
            Some(cache)
                if options.field_selector.is_empty() || options.field_selector == cache.scope.field_selector =>
            {
                Rest::Cache(cache.list(target.namespace()).into_iter())
            }
            _ => Rest::Server(None),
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

    /// A damaged entry is an error, since no value may be built on one that can't be read.
    pub fn state(&self, key: &str) -> Result<Reading, Fault> {
        self.calls.state(key, async {
            let mut reading = self.calls.store.read(key).await?;
            reading.damage.take().map_or(Ok(reading), Err)
        })
    }

    pub fn state_page(&self, StateList { prefix, continues, may_resume }: &StateList) -> Result<StatePage, Fault> {
        let paging = Paging::for_run(self.memory_limit, *may_resume);
        let stored = self.calls.state(prefix, self.calls.store.page(prefix, paging, continues.clone()))?;
        let mut page = StatePage { entries: Default::default(), damage: Vec::new(), next: stored.next };
        for entry in stored.entries {
            match entry {
                Ok((key, value)) => _ = page.entries.insert(key, value.to_string()),
                Err(damage) => page.damage.push(damage.message),
            }
        }
        Ok(page)
    }
}

pub fn state_reply(reading: Reading) -> Reply {
    Reply::State { value: reading.value.unwrap_or_default(), version: reading.shard_version }
}
