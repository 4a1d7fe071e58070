CREATE CATALOG lake WITH (
  'type' = 'lakeside',
  'lakeside.endpoint' = 'http://lakeside:50051',
  'lakeside.token' = '${LAKESIDE_TOKEN}',
  'lakeside.wraps' = 'paimon',
  'warehouse' = 's3://lake/warehouse',
  's3.endpoint' = 'http://minio:9000',
  's3.path.style.access' = 'true',
  's3.access-key' = 'lakeside',
  's3.secret-key' = '${STORAGE_PASSWORD}'
);

USE CATALOG lake;
