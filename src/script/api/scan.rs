//! Goes through a list page by page.

use rhai::{Dynamic, Map};

use super::Options;
use super::objects::to_selector;
use crate::effect::{Effect, IndexEntry, List, ListId, Page, Target};
use crate::fault::ErrorKind;
use crate::kubernetes::{ListOptions, Object};
use crate::script::error::{self, Throws};
use crate::script::json;
use crate::script::memory::{Charge, Uncounted, uncounted};
use crate::script::run::{self, host};

#[derive(Clone)]
pub struct Scan {
    target: Target,
    options: ListOptions,
    by: Option<IndexEntry>,
    may_resume: bool,
}

impl Scan {
    pub fn new(target: Target, options: Map) -> Throws<Self> {
        let options = Options::new(options, &["labelSelector", "fieldSelector", "metadataOnly"])?;
        let labels = options.get("labelSelector").map(to_selector).transpose()?;
        let options = ListOptions {
            label_selector: labels.map(|selector| selector.to_string()).unwrap_or_default(),
            field_selector: options.typed("fieldSelector", "text")?.unwrap_or_default(),
            metadata_only: options.typed("metadataOnly", "a bool")?.unwrap_or(false),
        };
        Ok(Self { target, options, by: None, may_resume: true })
    }

    /// Narrows it to one entry of a watch's index.
    pub fn by(self, entry: IndexEntry) -> Self {
        Self { target: Target { cached: true, ..self.target }, by: Some(entry), ..self }
    }

    /// Makes it show one moment, or fail.
    pub fn consistent(self) -> Self {
        Self { may_resume: false, ..self }
    }

    /// Ends after its first error.
    pub fn objects(self) -> impl Iterator<Item = Throws<Dynamic>> {
        Objects { scan: self, place: Place::Start }
    }

    pub fn count(mut self) -> Throws<i64> {
        self.options.metadata_only = true;
        let (mut count, mut continues) = (0, None);
        loop {
            let page = self.page(continues)?;
            count += page.items.len() as i64;
            continues = page.next;
            if continues.is_none() {
                return Ok(count);
            }
        }
    }

    /// It asks for a page, since discovery may be out of date either way.
    pub fn finds_resource(mut self) -> Throws<bool> {
        self.options.metadata_only = true;
        match self.objects().next() {
            Some(Err(thrown)) if error::explain(&thrown).kind == ErrorKind::NotFound => Ok(false),
            first => first.transpose().map(|_| true),
        }
    }

    fn page(&self, continues: Option<ListId>) -> Throws<Uncounted<Page>> {
        let Self { target, options, by, may_resume } = self;
        host(|host| {
            host.list(List {
                target: target.clone(),
                options: options.clone(),
                by: by.clone(),
                continues,
                may_resume: *may_resume,
            })
        })
    }

    fn parse(&self, object: &Object) -> Throws<Dynamic> {
        if self.options.metadata_only {
            json::parse_object(uncounted(|| object.metadata_only()).as_bytes())
        } else {
            json::parse_object(&object.json)
        }
    }
}

struct Objects {
    scan: Scan,
    place: Place,
}

enum Place {
    Start,
    Within { page: Uncounted<Page>, index: usize, _charge: Charge },
    End,
}

impl Iterator for Objects {
    type Item = Throws<Dynamic>;

    fn next(&mut self) -> Option<Throws<Dynamic>> {
        loop {
            let continues = match &mut self.place {
                Place::Start => None,
                Place::Within { page, index, .. } if *index < page.items.len() => {
                    *index += 1;
                    return Some(self.scan.parse(&page.items[*index - 1]));
                }
                Place::Within { page, .. } => Some(page.next?),
                Place::End => return None,
            };
            // This frees one page before the next is read.
            self.place = Place::End;
            match self.scan.page(continues) {
                Ok(page) => self.place = Place::Within { _charge: Charge::new(page.bytes), page, index: 0 },
                Err(error) => return Some(Err(error)),
            }
        }
    }
}

/// A loop that is left early would otherwise keep the rest of its list in the host's memory until the run ends.
impl Drop for Objects {
    fn drop(&mut self) {
        if let Place::Within { page, .. } = &self.place
            && let Some(id) = page.next
        {
            uncounted(|| run::current().host.send(Effect::CloseList(id)));
        }
    }
}
