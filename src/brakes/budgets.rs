//! Admits changes against each chore's budgets. `ledger` has the arithmetic, and this file the waiting and storing.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;

use super::ledger::{Ledger, Spending, portion};
use crate::chore::ChoreName;
use crate::chore::brakes::{Budget, Cost};
use crate::clock::Clock;
use crate::cluster::lease::Fence;
use crate::cluster::state::{StateStore, Store};
use crate::fault::Fault;

/// A status is also for looking at a daemon whose API server is in trouble.
const READ_PATIENCE: Duration = Duration::from_secs(1);
const KEY: &str = "ledger";
/// What is set aside may be spent for this long, or for half of the shortest `per`.
const LONGEST_HOLD: Duration = Duration::from_secs(1800);

pub struct Budgets {
    state: StateStore,
    clock: Clock,
    /// This process, in the ledgers.
    holder: String,
    accounts: Mutex<HashMap<ChoreName, Arc<Account>>>,
}

struct Account {
    store: Store,
    book: Mutex<Book>,
    /// Held while a change is admitted, so only one caller at a time goes to the store.
    turn: tokio::sync::Mutex<()>,
    /// Each admitted change holds a receiver until it has its answer.
    in_flight: watch::Sender<()>,
}

#[derive(Default)]
struct Book {
    /// As it was last read, less this process's part.
    others: Ledger,
    own: Spending,
    set_aside: Cost,
    until: Timestamp,
}

/// A change that may go. Unless it is refunded, it counts as made.
pub struct Admitted {
    account: Arc<Account>,
    cost: Cost,
    _in_flight: watch::Receiver<()>,
}

impl Admitted {
    pub fn refund(self) {
        let mut book = self.account.book.lock();
        book.own.refund(self.cost);
        book.set_aside = book.set_aside.plus(self.cost);
    }
}

pub struct Refusal {
    /// Names the budget.
    pub budget: String,
    /// Another process has set aside some of it, and may not have spent that.
    pub is_held_elsewhere: bool,
}

impl Book {
    /// The first budget that has no room for `cost`.
    fn refusal(&self, budgets: &[Budget], cost: Cost, now: Timestamp) -> Option<String> {
        budgets.iter().find_map(|budget| {
            let wanted = self.others.used(&self.own, budget, now).plus(cost);
            // Deletes that a lowered budget no longer covers are no reason to refuse another kind of write.
            budget.passed_by(wanted.combine(cost, |wanted, cost| if cost == 0 { 0 } else { wanted }))
        })
    }

    fn take(&mut self, budgets: &[Budget], cost: Cost, now: Timestamp) -> bool {
        let fits = self.set_aside.covers(cost) && now <= self.until && self.refusal(budgets, cost, now).is_none();
        if fits {
            self.set_aside = self.set_aside.minus(cost);
            self.own.add(now, cost, shortest(budgets));
        }
        fits
    }

    /// What to set aside next. A count that no budget bounds is set aside too, in case an edit comes to bound it.
    fn next_portion(&self, budgets: &[Budget], cost: Cost, now: Timestamp) -> Cost {
        const UNBOUNDED: u64 = 1000;
        let left = budgets.iter().map(|budget| budget.most.minus(self.others.used(&self.own, budget, now)));
        let left = left.fold(Cost::UNBOUNDED, |least, left| least.combine(left, u64::min));
        let size = |left: u64| if left > u64::MAX / 2 { UNBOUNDED } else { portion(left) };
        let has_deleted = cost.deletes > 0 || self.own.within(shortest(budgets), now).deletes > 0;
        Cost { deletes: if has_deleted { size(left.deletes) } else { 0 }, writes: size(left.writes) }
    }
}

fn shortest(budgets: &[Budget]) -> Duration {
    budgets.iter().map(|budget| budget.per).min().unwrap_or_default()
}

impl Budgets {
    pub fn new(state: StateStore, clock: Clock) -> Self {
        Self { state, clock, holder: format!("{:016x}", fastrand::u64(..)), accounts: Mutex::default() }
    }

    pub async fn admit(
        &self,
        chore: &ChoreName,
        budgets: &[Budget],
        cost: Cost,
    ) -> Result<Result<Admitted, Refusal>, Fault> {
        let account = self.account(chore);
        let _turn = account.turn.lock().await;
        loop {
            if account.book.lock().take(budgets, cost, self.clock.now()) {
                return Ok(Ok(Admitted { account: account.clone(), cost, _in_flight: account.in_flight.subscribe() }));
            }
            // A change in flight may yet turn out to have changed nothing, and must not be cut short by a pause.
            if account.book.lock().refusal(budgets, cost, self.clock.now()).is_some() {
                account.in_flight.closed().await;
            }
            let refusal = self.set_aside(&account, budgets, cost).await;
            match refusal.map_err(|fault| fault.during("the budget can't be stored, so nothing may be changed"))? {
                Some(refusal) if account.in_flight.is_closed() => return Ok(Err(refusal)),
                _ => {}
            }
        }
    }

    async fn set_aside(&self, account: &Account, budgets: &[Budget], cost: Cost) -> Result<Option<Refusal>, Fault> {
        loop {
            let (mut ledger, version) = self.read(account).await?;
            let now = self.clock.now();
            ledger.forget_old(budgets, now);
            let until = now.checked_add((shortest(budgets) / 2).min(LONGEST_HOLD)).unwrap_or(now);
            let (mut own, portion) = {
                let mut book = account.book.lock();
                book.others = ledger.clone();
                book.own.forget_older(Duration::from_secs(ledger.keep_seconds), now);
                // A write replaces what was set aside, even if its answer is lost. So does a resume after a refusal.
                (book.set_aside, book.until) = (Cost::default(), Timestamp::MIN);
                if let Some(budget) = book.refusal(budgets, cost, now) {
                    return Ok(Some(Refusal { budget, is_held_elsewhere: ledger.is_held(now) }));
                }
                (book.own.clone(), book.next_portion(budgets, cost, now))
            };
            own.add(until, portion, shortest(budgets));
            ledger.holders.insert(self.holder.clone(), own);
            if write(account, &ledger, version).await? {
                let mut book = account.book.lock();
                (book.set_aside, book.until) = (book.set_aside.plus(portion), until);
                return Ok(None);
            }
        }
    }

    /// Gives back what this process has set aside and not spent, for every chore.
    pub async fn release_all(&self) {
        let accounts: Vec<_> =
            self.accounts.lock().iter().map(|(chore, account)| (chore.clone(), account.clone())).collect();
        let release = async |(chore, account): &(ChoreName, Arc<Account>)| {
            if let Err(fault) = self.release(account).await {
                tracing::warn!(chore = chore.as_str(), "can't give back the unspent part of its budget: {fault}");
            }
        };
        futures::future::join_all(accounts.iter().map(release)).await;
    }

    async fn release(&self, account: &Account) -> Result<(), Fault> {
        let _turn = account.turn.lock().await;
        loop {
            let (mut ledger, version) = self.read(account).await?;
            {
                let mut book = account.book.lock();
                (book.set_aside, book.until) = (Cost::default(), Timestamp::MIN);
                ledger.spent.merge(&book.own);
            }
            if write(account, &ledger, version).await? {
                *account.book.lock() = Book { others: ledger, ..Book::default() };
                return Ok(());
            }
        }
    }

    /// Forgets what the chore has spent. It replaces a ledger that is damaged too.
    pub(super) async fn renew(&self, chore: &ChoreName) -> Result<(), Fault> {
        let store = self.state.internal("budget", chore);
        let old = store.read(KEY).await?.value.and_then(|value| serde_json::from_value::<Ledger>(value).ok());
        let renewals = old.map_or_else(|| fastrand::u32(..).into(), |old| old.renewals + 1);
        store.put(KEY, Some(&json!(Ledger { renewals, ..Ledger::default() })), &Fence::open()).await?;
        if let Some(account) = self.accounts.lock().get(chore) {
            *account.book.lock() = Book { others: Ledger { renewals, ..Ledger::default() }, ..Book::default() };
        }
        Ok(())
    }

    /// What is spent of the budget, if this process has had to know.
    pub fn used(&self, chore: &ChoreName, budget: &Budget) -> Option<Cost> {
        let account = self.accounts.lock().get(chore)?.clone();
        let book = account.book.lock();
        Some(book.others.used(&book.own, budget, self.clock.now()))
    }

    /// The same, but read from the cluster for a chore that has tried no change in this process. `None` if that fails.
    pub async fn read_use(&self, chore: &ChoreName, budget: &Budget) -> Option<Cost> {
        if let Some(used) = self.used(chore, budget) {
            return Some(used);
        }
        let store = self.state.internal("budget", chore);
        let stored = tokio::time::timeout(READ_PATIENCE, store.read(KEY)).await.ok()?.ok()?.value;
        let ledger: Ledger = stored.map(serde_json::from_value).transpose().ok()?.unwrap_or_default();
        Some(ledger.used(&Spending::default(), budget, self.clock.now()))
    }

    /// The ledger without this process's part, and its version.
    async fn read(&self, account: &Account) -> Result<(Ledger, Option<String>), Fault> {
        let reading = account.store.read(KEY).await?;
        let parsed = reading.value.map(serde_json::from_value::<Ledger>).transpose();
        let (Ok(ledger), None) = (parsed, reading.damage) else {
            return Err(Fault::invalid("its ConfigMap `kubechore-budget-…` is damaged: delete that to start anew"));
        };
        let mut ledger = ledger.unwrap_or_default();
        ledger.holders.remove(&self.holder);
        let mut book = account.book.lock();
        if book.others.renewals != ledger.renewals {
            *book = Book { others: ledger.clone(), ..Book::default() };
        }
        Ok((ledger, reading.shard_version))
    }

    fn account(&self, chore: &ChoreName) -> Arc<Account> {
        let new = || {
            let (book, turn, in_flight) = Default::default();
            Arc::new(Account { store: self.state.internal("budget", chore), book, turn, in_flight })
        };
        self.accounts.lock().entry(chore.clone()).or_insert_with(new).clone()
    }
}

/// Returns false if someone else wrote first.
async fn write(account: &Account, ledger: &Ledger, version: Option<String>) -> Result<bool, Fault> {
    account.store.swap(KEY, version.as_deref(), Some(&json!(ledger)), &Fence::open()).await
}
