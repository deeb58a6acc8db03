import { VERSION } from '../../shared/product.js';

/**
 * The API server listens on the address of its own Service, and dials webhook pods directly, so
 * the node needs no kube-proxy. These addresses exist only in the node's network namespace.
 */
export const API_ADDRESS = '10.96.0.1';
export const SERVICE_RANGE = '10.96.0.0/24';
export const POD_RANGE = '10.244.0.0/24';

/** Sleeps unless told otherwise, so it also serves as every pod's pause container. */
export const BUSYBOX_IMAGE = 'localhost/busybox:test';

/** These have the names that the docs use. */
export const SERVER_REPOSITORY = 'registry.example.com/kubectl-lease';
export const SERVER_IMAGE = `${SERVER_REPOSITORY}:${VERSION}`;
export const PLUGIN_IMAGE = `${SERVER_REPOSITORY}/plugin:${VERSION}`;
export const SHOP_IMAGE = 'registry.example.com/shop:4.2';
export const REPORT_IMAGE = 'registry.example.com/report:1.0';
/** busybox, Node and the plugin. */
export const CLIENT_IMAGE = 'localhost/client:test';
