import { version } from '../package.json';

export const PRODUCT = 'kubectl-lease';
export const VERSION: string = version;
/** The prefix of every label and annotation that the product stores. */
export const KEY_PREFIX = 'kubectl-lease.io/';
/**
 * The name under which the API server records our writes. Flux undoes the writes of every manager
 * whose name starts with "kubectl", as version 0.1.0's did.
 */
export const FIELD_MANAGER = 'io.kubectl-lease';
/** The present name, and that of version 0.1.0. */
export const FIELD_MANAGERS: readonly string[] = [FIELD_MANAGER, PRODUCT];
