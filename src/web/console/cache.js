// @ts-check
// Some answers make the daemon read its stored records, which it should not do at every refresh.

/** An answer that was slow is kept for this many times as long as it took. */
const REST_FACTOR = 5;
const SLOW_MS = 250;

/**
 * Returns a function that asks again only when its key changes, or its last answer is older than `maxAgeMs`.
 * @param {number} maxAgeMs
 * @returns {<T>(key: unknown, ask: () => Promise<T>) => Promise<T>}
 */
export function cache(maxAgeMs) {
  /** @type {{key: string, until: number, answer: any} | null} */
  let kept = null;
  return async (key, ask) => {
    const [text, started] = [JSON.stringify(key), performance.now()];
    if (kept?.key === text && started < kept.until) return kept.answer;
    const answer = await ask();
    const took = performance.now() - started;
    kept = { key: text, until: started + Math.max(maxAgeMs, took > SLOW_MS ? REST_FACTOR * took : 0), answer };
    return answer;
  };
}
