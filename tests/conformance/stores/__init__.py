"""The storage layer, on MinIO and on a disk: where requests go, odd paths, bulk deletes and crashes."""
