import { version } from '../package.json';

export const PRODUCT = 'kubectl-lease';
export const VERSION: string = version;
/** The prefix of every label and annotation that the product stores. */
export const KEY_PREFIX = 'kubectl-lease.io/';
