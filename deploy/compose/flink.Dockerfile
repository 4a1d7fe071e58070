# Flink with Paimon and the Lakeside plug-in. Its context is the repository's root.

FROM maven:3.9-eclipse-temurin-17 AS jars
WORKDIR /source
COPY proto proto
COPY clients/flink clients/flink
RUN mvn -B -q -f clients/flink package -DskipTests \
    && mkdir /jars \
    && cp clients/flink/target/lakeside-flink-1.20*.jar /jars/ \
    && for artifact in \
        org.apache.paimon:paimon-flink-1.20:1.3.1 \
        org.apache.paimon:paimon-s3:1.3.1 \
        org.apache.hadoop:hadoop-client-api:3.4.2 \
        org.apache.hadoop:hadoop-client-runtime:3.4.2 \
        commons-logging:commons-logging:1.3.0; \
    do mvn -B -q dependency:copy -Dartifact="$artifact" -DoutputDirectory=/jars || exit 1; done

FROM flink:1.20.3-java17
COPY --from=jars /jars/ /opt/flink/lib/
COPY deploy/compose/catalog.sql /opt/flink/catalog.sql
