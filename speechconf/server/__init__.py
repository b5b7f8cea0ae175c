"""`speechconf serve`: OpenAI's transcription API, its realtime WebSocket and a page, over one recogniser."""
