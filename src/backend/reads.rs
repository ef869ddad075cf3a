//! The reads that a live run and a plan share.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::caches::Caches;
use super::calls::{Calls, in_call};
use super::view::View;
use serde_json::Value;

use crate::chore::WatchScope;
use crate::chore::permission::Verb;
use crate::clock::Clock;
use crate::cluster::state::Reading;
use crate::cluster::watch::Cache;
use crate::cluster::{Paging, Request};
use crate::effect::{Get, List, ListId, Page, Random, StateList, StatePage, Target};
use crate::fault::Fault;
use crate::kubernetes::{Cursor, ListFilter, Object};

use crate::run::recording::Readings;

const CACHED_PAGE_SIZE: usize = 250;
/// How long a read of children waits for their cache to show the chore's own writes.
const CATCHING_UP: Duration = Duration::from_millis(500);

pub struct Reads {
    pub calls: Calls,
    pub caches: Caches,
    clock: Clock,
    /// Those still to replay, with the next at the end. The last time is repeated.
    replayed: Readings,
    memory_limit: u64,
    open_lists: HashMap<ListId, OpenList>,
    lists_begun: u64,
}

struct OpenList {
    target: Target,
    view: Arc<View>,
    rest: Rest,
}

/// What is left of a list.
enum Rest {
    Server(Option<Cursor>),
    Cache(std::vec::IntoIter<Arc<Object>>),
}

impl Reads {
    pub fn new(calls: Calls, caches: Caches, clock: Clock, mut replayed: Readings, memory_limit: u64) -> Self {
        replayed.clock.reverse();
        replayed.random.reverse();
        Self { calls, caches, clock, replayed, memory_limit, open_lists: HashMap::new(), lists_begun: 0 }
    }

    pub fn now(&mut self) -> Timestamp {
        match self.replayed.clock[..] {
            [] => self.clock.now(),
            [last] => last,
            [.., next] => {
                self.replayed.clock.pop();
                next
            }
        }
    }

    pub fn random(&mut self, random: Random) -> Result<String, Fault> {
        self.replayed.random.pop().map_or_else(|| random.draw(), Ok)
    }

    pub fn get(&self, Get { target, name, .. }: &Get) -> Result<Option<Arc<Object>>, Fault> {
        let scope = self.caches.scope_of(target, None);
        if let Some(cache) = self.cache_of(scope, false)? {
            let cached = cache.get(target.namespace(), name);
            // A cache with selectors may only have left the object out.
            if cached.is_some() || !cache.scope.has_selector() {
                return Ok(cached);
            }
        }
        let (cluster, api) = self.calls.resolve(target)?;
        let request = Request::get(api.path(target.namespace(), name, target.subresource()));
        let object = match self.calls.send(cluster, request, &target.access(Verb::Get, name)) {
            Ok(answer) => Object::parse(answer.body)?,
            Err(fault) if fault.is_missing_object() => return Ok(None),
            Err(fault) => return Err(fault),
        };
        Ok(Some(Arc::new(scope.into_iter().fold(object, |object, scope| scope.kept(object)))))
    }

    /// Also gives what tells whether an object from elsewhere belongs in the list.
    pub fn list(&mut self, list: &List) -> Result<(Page, Arc<View>), Fault> {
        let List { target, continues, may_resume, .. } = list;
        let (id, OpenList { view, rest, .. }) = match *continues {
            None => self.begin_list(list)?,
            Some(id) => match self.open_lists.remove(&id) {
                // The guard has judged the effect's target, so the list must be of no other.
                Some(open) if open.target == *target => (id, open),
                _ => return Err(Fault::invalid("this list has ended: start another")),
            },
        };
        let filter = ListFilter::new(&list.options)?;
        let (items, bytes, rest) = match rest {
            Rest::Server(cursor) => {
                let (cluster, api) = self.calls.resolve(target)?;
                let paging = Paging::for_run(self.memory_limit, *may_resume);
                let page = self.calls.wait(cluster.list_page(&api, target.namespace(), &view.options, paging, cursor));
                let page = page.map_err(|fault| in_call(fault, target.access(Verb::List, "")))?;
                let listed: Vec<Object> = page.items.into_iter().collect::<Result<_, _>>()?;
                let items: Vec<_> = listed.into_iter().filter_map(|object| view.show(object)).collect();
                let bytes = items.iter().map(|object| object.json.len()).sum();
                (items, bytes, page.next.map(|cursor| Rest::Server(Some(cursor))))
            }
            Rest::Cache(mut objects) => {
                let page = objects.by_ref().take(CACHED_PAGE_SIZE).filter(|object| filter.matches_labels(object));
                (page.collect(), 0, (objects.len() > 0).then_some(Rest::Cache(objects)))
            }
        };
        let page = Page { namespaces: view.namespaces_of(&items), items, next: rest.as_ref().map(|_| id), bytes };
        self.open_lists.extend(rest.map(|rest| (id, OpenList { target: target.clone(), view: view.clone(), rest })));
        Ok((page, view))
    }

    /// An open list of a cache has a pointer for each object.
    pub fn held_bytes(&self) -> usize {
        let bytes = |open: &OpenList| match &open.rest {
            Rest::Server(_) => 0,
            Rest::Cache(objects) => size_of_val(objects.as_slice()),
        };
        self.open_lists.values().map(bytes).sum()
    }

    fn begin_list(&mut self, list: &List) -> Result<(ListId, OpenList), Fault> {
        self.lists_begun += 1;
        let List { target, options, by, .. } = list;
        let scope = self.caches.scope_of(target, by.as_ref().map(|by| by.index.as_str()));
        let cache = self
            .cache_of(scope, options.metadata_only)?
            .filter(|cache| options.field_selector.is_empty() || options.field_selector == cache.scope.field_selector);
        let rest = match (cache, by) {
            (Some(cache), Some(by)) => Rest::Cache(cache.list_by(target.namespace(), &by.index, &by.value).into_iter()),
            (Some(cache), None) => Rest::Cache(cache.list(target.namespace()).into_iter()),
            (None, _) => Rest::Server(None),
        };
        let view = Arc::new(View::new(&self.calls, list, scope, cache)?);
        Ok((ListId(self.lists_begun), OpenList { target: target.clone(), view, rest }))
    }

    /// `None` if the server has to answer in its place.
    fn cache_of(&self, scope: Option<&WatchScope>, metadata_will_do: bool) -> Result<Option<&Arc<Cache>>, Fault> {
        match scope.and_then(|scope| self.caches.cache_of(scope, metadata_will_do)) {
            Some(cache) if cache.scope.is_of_children() => self.calls.wait(async {
                Ok(tokio::time::timeout(CATCHING_UP, cache.progress.caught_up()).await.ok().map(|()| cache))
            }),
            other => Ok(other),
        }
    }

    pub fn close_list(&mut self, id: ListId) {
        self.open_lists.remove(&id);
    }

    /// A damaged entry is an error, since no value may be built on one that can't be read.
    pub fn state(&self, key: &str) -> Result<Value, Fault> {
        self.calls.state(key, async { self.calls.store.read(key).await?.into_value() })
    }

    /// Reads keys of one shard.
    pub fn shard(&self, keys: &[impl AsRef<str>]) -> Result<ShardReading, Fault> {
        let keys: Vec<&str> = keys.iter().map(AsRef::as_ref).collect();
        let readings = self.calls.state(keys.first().unwrap_or(&""), self.calls.store.read_all(&keys))?;
        let (version, bytes) =
            readings.first().map_or((None, 0), |first| (first.shard_version.clone(), first.shard_bytes));
        Ok(ShardReading { values: readings.into_iter().map(Reading::into_value).collect(), version, bytes })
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

pub struct ShardReading {
    /// One for each key. An error stands for a damaged entry.
    pub values: Vec<Result<Value, Fault>>,
    pub version: Option<String>,
    pub bytes: usize,
}
