"""The papers' models: from feature vectors to class memberships, keywords and rankings."""
