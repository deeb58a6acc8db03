// Node's AbortController takes more time than all the rest of a simulated request.

class Signal {
  aborted = false;
  reason: unknown;
  listeners = new Set<() => void>();

  static any(signals: Signal[]) {
    const controller = new Controller();
    for (const signal of signals) {
      if (signal.aborted) controller.abort(signal.reason);
      signal.addEventListener('abort', () => controller.abort(signal.reason));
    }
    return controller.signal;
  }

  addEventListener(_: 'abort', listener: () => void, options?: { signal?: Signal }) {
    if (options?.signal?.aborted) return;
    this.listeners.add(listener);
    options?.signal?.listeners.add(() => this.listeners.delete(listener));
  }

  removeEventListener(_: 'abort', listener: () => void) {
    this.listeners.delete(listener);
  }

  throwIfAborted() {
    if (this.aborted) throw this.reason;
  }

  setMaxListeners() {}
}

class Controller {
  readonly signal = new Signal();

  abort(reason?: unknown) {
    const { signal } = this;
    if (signal.aborted) return;
    signal.aborted = true;
    signal.reason = reason ?? new Error('This operation was aborted');
    for (const listener of signal.listeners) listener();
  }
}

export { Controller as AbortController, Signal as AbortSignal };
