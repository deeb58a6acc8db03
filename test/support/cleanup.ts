const pending: (() => unknown)[] = [];

/** Undoes something when the current test ends, last in first out. */
export function afterTest(action: () => unknown) {
  pending.push(action);
}

export async function cleanUp() {
  const errors = [];
  for (let action; (action = pending.pop());) {
    try {
      await action();
    } catch (error) {
      errors.push(error);
    }
  }
  if (errors.length > 0) throw errors[0];
}
