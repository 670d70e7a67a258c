<?php
// A small Laravel app: php app.php CONNECTION COMMAND [ARGUMENT...]
// CONNECTION is a connection of jobq's config.json, as JSON. Each job that runs prints one line of JSON.

namespace Acme\Jobs {
    class FooJob
    {
        public function fire($job, $data)
        {
            $this->report('fire', $job, $data);
        }

        public function archive($job, $data)
        {
            $this->report('archive', $job, $data);
        }

        private function report($method, $job, $data)
        {
            echo json_encode(['method' => $method, 'data' => $data, 'attempts' => $job->attempts()]), "\n";
            $job->delete();
        }
    }

    class Invoice implements \Illuminate\Contracts\Queue\ShouldQueue
    {
        // A private property is serialized with NUL bytes in its name.
        public function __construct(private string $customer)
        {
        }

        public function handle()
        {
            echo json_encode(['invoice' => $this->customer]), "\n";
        }
    }
}

namespace {
    use Illuminate\Container\Container;
    use Illuminate\Support\Facades\Facade;

    function connectQueue(Container $app, array $settings)
    {
        $queues = new Illuminate\Queue\Capsule\Manager($app);
        $app->instance(Illuminate\Contracts\Container\Container::class, $app);
        $app->instance(Illuminate\Contracts\Bus\Dispatcher::class, new Illuminate\Bus\Dispatcher($app));
        if ($settings['driver'] === 'database') {
            $databases = new Illuminate\Database\Capsule\Manager($app);
            $databases->addConnection(databaseSettings($settings['url']));
            $app->instance('db', $databases->getDatabaseManager());
        }
        if ($settings['driver'] === 'redis') {
            $app->instance('redis', new Illuminate\Redis\RedisManager($app, 'phpredis', [
                'options' => ['prefix' => $settings['prefix']],
                'default' => ['url' => $settings['url']],
            ]));
        }
        if ($settings['driver'] === 'beanstalkd') {
            require_once 'Pheanstalk/autoload.php';
        }
        $queues->addConnection($settings + ['table' => 'jobs', 'queue' => 'default', 'retry_after' => 90]);
        return $queues->getConnection();
    }

    function databaseSettings(string $url): array
    {
        if (str_starts_with($url, 'sqlite:')) {
            $path = substr($url, strlen('sqlite:'));
            touch($path);
            return ['driver' => 'sqlite', 'database' => $path];
        }
        if (str_starts_with($url, 'postgres:')) {
            return ['url' => $url, 'charset' => 'utf8'];
        }
        $url = str_replace('mariadb:', 'mysql:', $url);
        return ['url' => $url, 'charset' => 'utf8mb4', 'collation' => 'utf8mb4_unicode_ci', 'strict' => true];
    }

    /** Runs the migrations that `artisan queue:table` and `queue:failed-table` would write. */
    function migrate(Container $app): void
    {
        Facade::setFacadeApplication($app);
        $app->bind('db.schema', fn () => $app['db']->connection()->getSchemaBuilder());
        foreach (['jobs' => 'Jobs', 'failed_jobs' => 'FailedJobs'] as $table => $class) {
            $stub = file_get_contents("Illuminate/Queue/Console/stubs/$table.stub", use_include_path: true);
            $anonymous = eval('?>' . strtr($stub, ['{{table}}' => $table, '{{tableClassName}}' => $class]));
            ($anonymous ?? new ("Create{$class}Table"))->up();
        }
    }

    [, $connection, $command] = $argv;
    $arguments = array_slice($argv, 3);
    $app = new Container();
    $queue = connectQueue($app, json_decode($connection, true));

    switch ($command) {
        case 'migrate':
            migrate($app);
            break;
        case 'push':
            [$name, $data, $delay] = $arguments + [2 => 0];
            $data = json_decode($data, true);
            $delay ? $queue->later((int) $delay, $name, $data) : $queue->push($name, $data);
            break;
        case 'push-numbers':
            foreach (range(1, (int) $arguments[1]) as $number) {
                $queue->push($arguments[0], $number);
            }
            break;
        case 'push-invoice':
            $queue->push(new Acme\Jobs\Invoice($arguments[0]));
            break;
        case 'reserve':
            $queue->pop();
            break;
        case 'fail':
            $job = $queue->pop();
            $failures = new Illuminate\Queue\Failed\DatabaseUuidFailedJobProvider($app['db'], null, 'failed_jobs');
            $failures->log('database', $job->getQueue(), $job->getRawBody(), new Exception('it broke'));
            $job->delete();
            break;
        case 'work':
            while ($job = $queue->pop()) {
                $job->fire();
            }
            break;
        default:
            throw new InvalidArgumentException("There is no command $command");
    }
}
