// Chats in IndexedDB, which has room for images. A chat is {id, changed, messages}.

const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

const opening = indexedDB.open("inlay", 1);
opening.onupgradeneeded = () => opening.result.createObjectStore("chats", { keyPath: "id" });
const database = settled(opening);

async function transact(mode, act) {
  try {
    const transaction = (await database).transaction("chats", mode);
    const request = act(transaction.objectStore("chats"));
    transaction.commit(); // Now, in case the page is closing.
    await new Promise((resolve, reject) => {
      transaction.oncomplete = resolve;
      transaction.onabort = () => reject(transaction.error);
    });
    return request.result;
  } catch (error) {
    throw new Error(`This browser cannot keep your chats: ${error.message || error.name}`);
  }
}

export const loadChat = (id) => transact("readonly", (chats) => chats.get(id));
export const saveChat = (chat) => transact("readwrite", (chats) => chats.put(chat));
export const deleteChat = (id) => transact("readwrite", (chats) => chats.delete(id));

/** The newest first. */
export async function listChats() {
  return (await transact("readonly", (chats) => chats.getAll())).sort((a, b) => b.changed - a.changed);
}
