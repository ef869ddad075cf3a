//! Runs chores: the queue, the workers, retries and history.
