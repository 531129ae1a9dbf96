// Keeps entries in the browser. Each has a record of its own, so that two open pages cannot overwrite each other's.

const STORE = "entries";

const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

export class BrowserStorage {
  #database;

  async open() {
    const request = indexedDB.open("aqfnet-review", 1);
    request.onupgradeneeded = () => request.result.createObjectStore(STORE);
    this.#database = await settled(request);
  }

  async read() {
    return settled(this.#database.transaction(STORE).objectStore(STORE).getAll());
  }

  /** `entries` maps ids to entries; undefined deletes one. */
  async write(entries) {
    const transaction = this.#database.transaction(STORE, "readwrite");
    const store = transaction.objectStore(STORE);
    for (const [id, entry] of entries) {
      if (entry) store.put(entry, id);
      else store.delete(id);
    }
    transaction.commit(); // At once, since the page may be about to close.
    await new Promise((resolve, reject) => {
      transaction.oncomplete = resolve;
      transaction.onabort = () => reject(transaction.error);
    });
  }
}
