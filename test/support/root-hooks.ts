import { beginTest, cleanUp } from './cleanup.js';

export const mochaHooks = { beforeEach: beginTest, afterEach: cleanUp, afterAll: cleanUp };
