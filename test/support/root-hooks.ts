import { cleanUp } from './cleanup.js';

export const mochaHooks = { afterEach: cleanUp, afterAll: cleanUp };
