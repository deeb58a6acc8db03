const pending: (() => unknown)[] = [];
let hasBegun = false;

export function beginTest() {
  hasBegun = true;
}

/** In a test or its `beforeEach`, and not in a `before` whose work later tests share. */
export const isInTest = () => hasBegun;

/** Undoes something when the current test ends, last in first out. */
export function afterTest(action: () => unknown) {
  pending.push(action);
}

export async function cleanUp() {
  hasBegun = false;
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
