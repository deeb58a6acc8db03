import { version } from '../package.json';

export const PRODUCT = 'kubectl-lease';
export const VERSION: string = version;
/** The prefix of every label and annotation that the product stores. */
export const KEY_PREFIX = 'kubectl-lease.io/';
/**
 * The name under which the API server records our writes. Flux undoes the writes of every manager
 * whose name starts with "kubectl".
 */
export const FIELD_MANAGER = 'io.kubectl-lease';
/** The present name, and the former one, which stored objects may still have. */
export const FIELD_MANAGERS: readonly string[] = [FIELD_MANAGER, PRODUCT];
