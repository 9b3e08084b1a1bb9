// The one message that the page shows at a time.

export const failure = (text) => ({ text, isError: true });
export const notice = (text) => ({ text, isError: false });
