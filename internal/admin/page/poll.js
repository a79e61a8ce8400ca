// Poll repeats a request while the tab is visible. An answer to an earlier start is never shown.
export class Poll {
  #leaving = new AbortController();
  #timer;

  // start takes {interval, load(signal), show(answer), fail(error)}.
  async start(job) {
    this.stop();
    const { signal } = this.#leaving;
    const [outcome] = await Promise.allSettled([job.load(signal)]);
    if (signal.aborted) return;
    this.#timer = setTimeout(() => {
      if (document.hidden) document.addEventListener("visibilitychange", () => this.start(job), { signal });
      else this.start(job);
    }, job.interval);
    if (outcome.status === "fulfilled") job.show(outcome.value);
    else job.fail(outcome.reason);
  }

  stop() {
    clearTimeout(this.#timer);
    this.#leaving.abort();
    this.#leaving = new AbortController();
  }
}
